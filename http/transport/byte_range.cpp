#include "http/transport/byte_range.hpp"

#include <strings.h>

#include "http/transport/syntax.hpp"

namespace airlock::http {

std::optional<RangeHeader> parse_range(std::string_view text) {
  constexpr std::string_view unit = "bytes=";
  std::string packed(text);
  std::erase_if(packed, [](char character) { return character == ' ' || character == '\t'; });
  const std::size_t dash = packed.find('-');
  if (strncasecmp(packed.c_str(), unit.begin(), unit.size()) != 0 || dash == std::string::npos) {
    return std::nullopt;
  }
  const std::string first = packed.substr(unit.size(), dash - unit.size());
  const std::string last = packed.substr(dash + 1);
  const RangeHeader range{parse_unsigned(first), parse_unsigned(last)};
  if ((!first.empty() && !range.first) || (!last.empty() && !range.last)) return std::nullopt;
  if (range.first ? range.last && *range.last < *range.first : !range.last) return std::nullopt;
  return range;
}

}  // namespace airlock::http
