#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace airlock::http {

/// Formats a time from a guest's clock, which may be anything, so it is clamped first.
inline std::string describe_guest_time(std::int64_t unix_ms) {
  constexpr std::int64_t end_of_year_9999 = 253'402'300'799'999;
  return format_instant(Instant(Duration(std::clamp<std::int64_t>(unix_ms, 0, end_of_year_9999))));
}

}  // namespace airlock::http
