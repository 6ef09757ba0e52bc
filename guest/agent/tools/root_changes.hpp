#pragma once

#include "guest/agent/tools/tool.hpp"

/// What a template's build step has done to the root. Both need to run as root.
namespace airlock::guest {

/// Notes how the overlay's upper layer is now.
nlohmann::json note_root(const Tool& tool);

/// Ends all other processes, sends what has changed since the last note as an OCI layer, and takes
/// a new note.
nlohmann::json export_changes(const Tool& tool);

}  // namespace airlock::guest
