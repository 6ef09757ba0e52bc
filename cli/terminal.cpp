#include "cli/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <csignal>
#include <cwchar>
#include <tuple>

#include "cli/stop_signal.hpp"
#include "guest/protocol/file_names.hpp"

namespace airlock::cli {
namespace {

/// `character` is one whole character of UTF-8.
std::uint32_t code_point_of(std::string_view character) {
  std::uint32_t point = static_cast<unsigned char>(character.front());
  if (character.size() > 1) point &= 0x7fU >> character.size();
  for (const char byte : character.substr(1)) point = point << 6 | (byte & 0x3f);
  return point;
}

bool is_unseen(std::uint32_t point) {
  // The joiners U+200C and U+200D are not among them, since ordinary spelling needs those.
  constexpr std::array<std::pair<std::uint32_t, std::uint32_t>, 10> ranges{{{0, 0x1f},
                                                                            {0x7f, 0x9f},
                                                                            {0x61c, 0x61c},
                                                                            {0x200b, 0x200b},
                                                                            {0x200e, 0x200f},
                                                                            {0x2028, 0x202e},
                                                                            {0x2060, 0x206f},
                                                                            {0xfeff, 0xfeff},
                                                                            {0xfff9, 0xfffb},
                                                                            {0xe0000, 0xe007f}}};
  return std::ranges::any_of(
      ranges, [point](const auto& range) { return range.first <= point && point <= range.second; });
}

std::string escape_of(std::uint32_t point) {
  if (point < 0x80) return fmt::format("\\x{:02x}", point);
  return point <= 0xffff ? fmt::format("\\u{:04x}", point) : fmt::format("\\U{:08x}", point);
}

}  // namespace

std::string as_plain_text(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, protocol::utf8_character_bytes(text));
    if (character.empty()) {
      plain += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if (const std::uint32_t point = code_point_of(character); is_unseen(point)) {
      plain += escape_of(point);
    } else {
      plain += character;
    }
    text.remove_prefix(std::max<std::size_t>(character.size(), 1));
  }
  return plain;
}

std::size_t columns_of(std::string_view plain) {
  // wcwidth() knows only the characters of the thread's locale.
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const before = uselocale(unicode);
  std::size_t columns = 0;
  while (!plain.empty()) {
    const std::size_t length = std::max<std::size_t>(protocol::utf8_character_bytes(plain), 1);
    const int width = wcwidth(static_cast<wchar_t>(code_point_of(plain.substr(0, length))));
    columns += width < 0 ? 1 : width;
    plain.remove_prefix(length);
  }
  uselocale(before);
  return columns;
}

void complain(std::string_view message) {
  std::ignore = std::fputs(("airlock: " + as_plain_text(message) + '\n').c_str(), stderr);
}

void print_line(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  if (std::fwrite(whole.data(), whole.size(), 1, stdout) == 1 && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) std::_Exit(signal_status_base + SIGPIPE);
  throw_system_failure("write the output");
}

}  // namespace airlock::cli
