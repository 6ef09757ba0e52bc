#pragma once

#include <string_view>

#include "base/json.hpp"

namespace airlock {

inline constexpr int json_depth_max = 32;
/// Bounds the values in a request, since a parsed `{},` takes some 30 times its size in memory.
inline constexpr std::size_t request_values_max = 100'000;

/// Parses JSON from a client or a guest, in time linear in its size.
/// Throws `invalid_request`, with a message that quotes none of the input.
Json parse_untrusted_json(std::string_view text, std::size_t values_max = SIZE_MAX);

}  // namespace airlock
