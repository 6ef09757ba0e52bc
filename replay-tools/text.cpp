#include "replay-tools/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/utf.hpp>
#include <clocale>
#include <cwchar>

namespace airlock::replay {
namespace {

namespace utf = boost::locale::utf;

/// Takes one character off the front, or one byte if none starts there.
utf::code_point take_character(std::string_view& bytes) {
  const char* end = bytes.data();
  const utf::code_point point = utf::utf_traits<char>::decode(end, bytes.data() + bytes.size());
  bytes.remove_prefix(utf::is_valid_codepoint(point) ? end - bytes.data() : 1);
  return point;
}

bool is_unseen(utf::code_point point) {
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

std::string escape_of(utf::code_point point) {
  if (point == '\n') return "\\n";
  if (point < 0x80) return fmt::format("\\x{:02x}", point);
  return point <= 0xffff ? fmt::format("\\u{:04x}", point) : fmt::format("\\U{:08x}", point);
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::string_view rest = bytes;
    const utf::code_point point = take_character(bytes);
    if (!utf::is_valid_codepoint(point)) {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest.front()));
    } else if (is_unseen(point)) {
      text += escape_of(point);
    } else {
      text += rest.substr(0, rest.size() - bytes.size());
    }
  }
  return text;
}

std::size_t columns_of(std::string_view text) {
  // wcwidth() knows only the characters of the thread's locale.
  static auto* const unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  auto* const before = uselocale(unicode);
  std::size_t columns = 0;
  while (!text.empty()) {
    const int width = wcwidth(static_cast<wchar_t>(take_character(text)));
    columns += width < 0 ? 1 : width;
  }
  uselocale(before);
  return columns;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!utf::is_valid_codepoint(take_character(bytes))) return false;
  }
  return true;
}

std::size_t unfinished_character_bytes(std::string_view bytes) {
  for (std::size_t count = 1; count <= std::min<std::size_t>(3, bytes.size()); ++count) {
    std::string_view tail = bytes.substr(bytes.size() - count);
    if (take_character(tail) == utf::incomplete) return count;
  }
  return 0;
}

std::string csv_field(std::string_view bytes) {
  const std::string text = printable(bytes);
  const std::size_t first = text.find_first_not_of(' ');
  const bool is_formula = first != std::string::npos && text.find_first_of("=+-@") == first;
  return (is_formula ? "\"'" : "\"") + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace airlock::replay
