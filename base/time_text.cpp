#include "base/time_text.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <ctime>

#include "base/error.hpp"

namespace airlock {
namespace {

/// Consumes a time's text from the left. A step that does not match consumes nothing.
class TimeScanner {
 public:
  explicit TimeScanner(const std::string& text) : rest_(text.c_str()), end_(rest_ + text.size()) {}

  bool take(const char* format, std::tm& parts) {
    const char* after = strptime(rest_, format, &parts);
    if (after != nullptr) rest_ = after;
    return after != nullptr;
  }

  bool take_one_of(std::string_view letters) {
    if (is_done() || letters.find(*rest_) == std::string_view::npos) return false;
    ++rest_;
    return true;
  }

  Duration take_fraction() {
    if (!take_one_of(".,")) return {};
    std::string digits;
    while (take_one_of("0123456789")) digits += rest_[-1];
    const bool has_more = digits.find_first_not_of('0', 3) != std::string::npos;
    digits.resize(3, '0');
    return Duration(std::stoi(digits) + (has_more ? 1 : 0));
  }

  [[nodiscard]] bool is_done() const { return rest_ == end_; }

 private:
  const char* rest_;
  const char* end_;
};

}  // namespace

Instant parse_time(const std::string& text) {
  const std::string trimmed = boost::trim_copy(text);
  TimeScanner scanner(trimmed);
  std::tm parts{};
  std::tm zone{};
  Duration fraction{};
  bool valid = scanner.take("%Y-%m-%d", parts);
  if (valid && scanner.take_one_of("Tt ")) {
    valid = scanner.take("%H:%M", parts);
    if (scanner.take(":%S", parts)) fraction = scanner.take_fraction();
    if (!scanner.take_one_of("Zz")) scanner.take("%z", zone);
  }
  const std::chrono::year_month_day day{std::chrono::year(1900 + parts.tm_year),
                                        std::chrono::month(parts.tm_mon + 1),
                                        std::chrono::day(parts.tm_mday)};
  if (!valid || !scanner.is_done() || !day.ok()) {
    throw Failure(Errc::invalid_request,
                  "'" + text.substr(0, 64) + "' is not a time such as 2030-01-31T08:00:00Z");
  }
  return Instant(std::chrono::seconds(timegm(&parts) - zone.tm_gmtoff)) + fraction;
}

}  // namespace airlock
