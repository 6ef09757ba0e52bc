#include "base/time.hpp"

#include <algorithm>
#include <charconv>
#include <ctime>

#include "base/error.hpp"

namespace airlock {

std::string format_instant(Instant instant) {
  // Writing the digits by hand is several times as fast as formatting a date.
  const auto day = std::chrono::floor<std::chrono::days>(instant);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss time(instant - day);
  std::string text = "0000-00-00T00:00:00.000Z";
  const auto write_before = [&](std::size_t end, std::size_t digits, std::uint64_t number) {
    for (; digits > 0; --digits, number /= 10) text[--end] = static_cast<char>('0' + number % 10);
  };
  write_before(4, 4, std::clamp(static_cast<int>(date.year()), 0, 9999));
  write_before(7, 2, static_cast<unsigned>(date.month()));
  write_before(10, 2, static_cast<unsigned>(date.day()));
  write_before(13, 2, time.hours().count());
  write_before(16, 2, time.minutes().count());
  write_before(19, 2, time.seconds().count());
  write_before(23, 3, time.subseconds().count());
  return text;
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
