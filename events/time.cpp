#include "events/time.hpp"

#include <fmt/chrono.h>

#include <charconv>
#include <ctime>

#include "events/error.hpp"

namespace airlock {

std::string format_instant(Instant instant) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(instant);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(seconds.time_since_epoch().count()),
                     (instant - seconds).count());
}

Instant parse_instant(const std::string& text) {
  std::tm parts{};
  int milliseconds = 0;
  const char* fraction = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  if (fraction == nullptr || text.data() + text.size() != fraction + 4 || fraction[3] != 'Z' ||
      std::from_chars(fraction, fraction + 3, milliseconds).ptr != fraction + 3) {
    throw Failure(Errc::invalid_request, "'" + text + "' is not a time");
  }
  return Instant(std::chrono::seconds(timegm(&parts)) + Duration(milliseconds));
}

}  // namespace airlock
