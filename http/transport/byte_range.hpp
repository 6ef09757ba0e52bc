#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace airlock::http {

/// The two numbers of `bytes=first-last`. Without the first, the other counts from the end.
struct RangeHeader {
  std::optional<std::uint64_t> first;
  std::optional<std::uint64_t> last;
};

/// Nothing unless it is one valid range of bytes. RFC 9110 lets a server ignore all others.
std::optional<RangeHeader> parse_range(std::string_view text);

}  // namespace airlock::http
