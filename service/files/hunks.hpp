#pragma once

#include <optional>
#include <string>

namespace airlock {

/// The hunks of a unified diff. Nothing if either text has a NUL or is not UTF-8.
std::optional<std::string> hunks_between(std::string_view before, std::string_view after);

}  // namespace airlock
