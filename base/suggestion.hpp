#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock {

/// The name that `typed` is most likely a misspelling of, for a "did you mean" message. Case is
/// ignored, and the first of equally close names wins. Empty if none is close enough.
std::optional<std::string> closest_name(std::string_view typed,
                                        const std::vector<std::string>& names);

}  // namespace airlock
