#pragma once

#include "guest/agent/tools/tool.hpp"

/// Tools with which the host compares two disks that do not change meanwhile. They run as root, and
/// see the root with nothing mounted on it. Paths are spelled as in file_names.hpp.
namespace airlock::guest {

/// Sends a line of JSON with a `path` and a `stamp` for each entry of the overlay's upper layer
/// that is at, above or below the request's `path`, but for folders that only add to those below
/// them. Two disks of one template are alike wherever their stamps are.
nlohmann::json list_stamps(const Tool& tool);

/// Reads paths, each as a line of JSON. Sends a line for all but folders at or below them.
nlohmann::json list_versions(const Tool& tool);

/// Reads paths likewise, and sends their contents one after another.
nlohmann::json send_contents(const Tool& tool);

}  // namespace airlock::guest
