#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

/// A file's name is bytes, and JSON holds only Unicode. So a byte that is no part of valid UTF-8 is
/// spelled as NUL and two hex digits. No name contains NUL, so all other names stay as they are.
namespace airlock::protocol {

/// The length of the character that `bytes` begins with, or 0 if it is not valid UTF-8.
inline std::size_t utf8_character_bytes(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (lead < 0xc2 || lead > 0xf4 || bytes.size() < length) return 0;
  char32_t point = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte & 0x3f);
  }
  const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point < least || point > 0x10ffff || surrogate ? 0 : length;
}

inline std::string name_to_text(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  while (!bytes.empty()) {
    const std::size_t length = utf8_character_bytes(bytes);
    const auto byte = static_cast<unsigned char>(bytes.front());
    if (length == 0 || byte == 0) {
      text += {'\0', digits[byte >> 4], digits[byte & 15]};
      bytes.remove_prefix(1);
    } else {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
    }
  }
  return text;
}

/// Undoes name_to_text(). Returns nullopt if a NUL in `text` spells no byte from 80 to ff.
inline std::optional<std::string> name_from_text(std::string_view text) {
  std::string bytes;
  for (std::size_t escape = 0; (escape = text.find('\0')) != std::string_view::npos;) {
    const std::string_view digits = text.substr(escape + 1, 2);
    unsigned byte = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16);
    if (byte < 0x80) return std::nullopt;
    bytes.append(text.substr(0, escape)) += static_cast<char>(byte);
    text.remove_prefix(escape + 3);
  }
  return bytes.append(text);
}

}  // namespace airlock::protocol
