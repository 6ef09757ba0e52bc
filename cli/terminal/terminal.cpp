#include "cli/terminal/terminal.hpp"

#include <csignal>
#include <tuple>

#include "cli/terminal/stop_signal.hpp"
#include "replay-tools/text.hpp"

namespace airlock::cli {

void complain(std::string_view message) {
  std::ignore = std::fputs(("airlock: " + replay::printable(message) + '\n').c_str(), stderr);
}

void print_line(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  if (std::fwrite(whole.data(), whole.size(), 1, stdout) == 1 && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) std::_Exit(signal_status_base + SIGPIPE);
  throw_system_failure("write the output");
}

}  // namespace airlock::cli
