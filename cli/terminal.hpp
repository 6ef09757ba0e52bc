#pragma once

#include <string_view>

namespace airlock::cli {

/// Prints one line to standard error, with escapes for what a terminal would obey.
void complain(std::string_view message);

}  // namespace airlock::cli
