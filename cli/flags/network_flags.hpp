#pragma once

#include "base/json.hpp"

namespace airlock::cli {

/// The policy that --internet and --allow ask for, as the API takes it. Null if neither was given.
Json policy_from_flags(bool internet, const std::vector<std::string>& allow);

}  // namespace airlock::cli
