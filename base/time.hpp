#pragma once

#include <chrono>
#include <string>

namespace airlock {

using Duration = std::chrono::milliseconds;
using Instant = std::chrono::sys_time<Duration>;

/// RFC 3339 in UTC, with milliseconds.
std::string format_instant(Instant instant);

/// Reads what format_instant() writes. Throws Failure on anything else.
Instant parse_instant(const std::string& text);

}  // namespace airlock
