#pragma once

#include <map>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/json.hpp"
#include "images/templates.hpp"

namespace airlock {

/// Asks Debian's mirrors about the packages that a recipe has put into the folder `part`.
Task<std::vector<PackageUpdate>> find_package_updates(Runtime runtime, Path part);

}  // namespace airlock
