#pragma once

#include <string>
#include <string_view>

namespace airlock::cli {

/// `text` with escapes for all that a terminal would obey or hide: control characters, marks that
/// change the direction of writing, and bytes that are not UTF-8.
std::string as_plain_text(std::string_view text);

/// How many columns of a terminal the result of as_plain_text() takes.
std::size_t columns_of(std::string_view plain);

/// Prints one line to standard error, as plain text.
void complain(std::string_view message);

/// Prints one line to standard output, as it is and at once. If the reader has gone, it ends the
/// process as SIGPIPE would.
void print_line(std::string_view line);

}  // namespace airlock::cli
