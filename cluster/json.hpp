#pragma once

#include "base/json.hpp"

namespace airlock::cluster {

// So that the JSON library finds them for this namespace's described structs.
using airlock::from_json;
using airlock::to_json;

}  // namespace airlock::cluster
