#pragma once

#include <string>
#include <string_view>

namespace airlock::cli {

/// Prints one line to standard error, as plain text.
void complain(std::string_view message);

/// Prints one line to standard output, as it is and at once. If the reader has gone, it ends the
/// process as SIGPIPE would.
void print_line(std::string_view line);

}  // namespace airlock::cli
