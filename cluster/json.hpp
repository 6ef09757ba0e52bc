#pragma once

#include "base/json.hpp"

namespace airlock::cluster {

// Lets the JSON library find these overloads for this namespace's described structs.
using airlock::from_json;
using airlock::to_json;

}  // namespace airlock::cluster
