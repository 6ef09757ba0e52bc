#pragma once

#include <string>
#include <string_view>

/// Bytes from users and guests, as text.
namespace airlock::replay {

/// One line, with escapes for all that a terminal would obey or hide: control characters, marks
/// that change the direction of writing, and bytes that are not UTF-8.
std::string printable(std::string_view bytes);

/// How many columns of a terminal the result of printable() takes.
std::size_t columns_of(std::string_view text);

bool is_utf8(std::string_view bytes);

/// How many bytes at the end are the start of a character that lacks its rest.
std::size_t unfinished_character_bytes(std::string_view bytes);

/// A quoted field of CSV that no spreadsheet takes for a formula.
std::string csv_field(std::string_view bytes);

}  // namespace airlock::replay
