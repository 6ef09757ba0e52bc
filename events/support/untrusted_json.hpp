#pragma once

#include <string_view>

#include "events/support/json.hpp"

namespace airlock {

inline constexpr int json_depth_max = 32;

/// Parses JSON from a client or a guest, in time linear in its size.
/// Throws `invalid_request`, with a message that quotes none of the input.
Json parse_untrusted_json(std::string_view text);

}  // namespace airlock
