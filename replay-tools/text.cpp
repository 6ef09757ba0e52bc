#include "replay-tools/text.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/utf.hpp>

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

// Controls above ASCII, and those that break a line or turn its direction.
bool steers_display(utf::code_point point) {
  return (point >= 0x80 && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::string_view rest = bytes;
    const utf::code_point point = take_character(bytes);
    if (point == '\n') {
      text += "\\n";
    } else if (point < ' ' || point == 0x7f || !utf::is_valid_codepoint(point)) {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest.front()));
    } else if (steers_display(point)) {
      text += fmt::format("\\u{:04x}", point);
    } else {
      text += rest.substr(0, rest.size() - bytes.size());
    }
  }
  return text;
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
