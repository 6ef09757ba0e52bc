#pragma once

#include <map>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/json.hpp"

namespace airlock {

struct PackageUpdate {
  std::string package;
  std::string installed;
  std::string available;
};
BOOST_DESCRIBE_STRUCT(PackageUpdate, (), (package, installed, available))

/// By part: `kernel`, or the first stock template that has the root. Empty lists are included.
using StockUpdates = std::map<std::string, std::vector<PackageUpdate>>;

/// Asks Debian's mirrors about the packages that a recipe has put into the folder `part`.
Task<std::vector<PackageUpdate>> find_package_updates(Runtime runtime, Path part);

}  // namespace airlock
