#pragma once

#include "guest/agent/tools/tool.hpp"

/// Tools that find what a template's build step has changed in the root. Both must run as root.
namespace airlock::guest {

/// Prepares a build's sandbox, and records the inodes and times of all files in the overlay's upper
/// layer, as the baseline.
nlohmann::json note_root(const Tool& tool);

/// Kills all other processes, sends what has changed since the baseline as an OCI layer, and
/// records a new baseline.
nlohmann::json export_changes(const Tool& tool);

}  // namespace airlock::guest
