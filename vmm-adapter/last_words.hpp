#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"

/// Turns what a guest or a VMM last printed into a reason for its death.
namespace airlock {

/// The last lines of untrusted text, as one short line of printable ASCII.
std::string last_words(std::string_view text);

/// Explains from its console output why a guest reset or powered itself off.
Reason reason_from_console(std::string_view console);

}  // namespace airlock
