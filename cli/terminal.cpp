#include "cli/terminal.hpp"

#include <fmt/core.h>

#include <string>
#include <tuple>

namespace airlock::cli {

void complain(std::string_view message) {
  std::string line = "airlock: ";
  for (std::size_t index = 0; index < message.size(); ++index) {
    const auto byte = static_cast<unsigned char>(message[index]);
    const bool starts_c1_control = byte == 0xc2 && index + 1 < message.size() &&
                                   static_cast<unsigned char>(message[index + 1]) < 0xa0;
    if (starts_c1_control) {
      line += fmt::format("\\u{:04x}", static_cast<unsigned char>(message[++index]));
    } else {
      line +=
          std::iscntrl(byte) != 0 ? fmt::format("\\x{:02x}", byte) : std::string(1, message[index]);
    }
  }
  std::ignore = std::fputs((line + '\n').c_str(), stderr);
}

}  // namespace airlock::cli
