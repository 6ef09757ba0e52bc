#pragma once

#include <map>
#include <string>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Stops every process but the agent, with the freezer of the cgroups at the top of the tree.
class ProcessFreezer {
 public:
  /// Freezes every cgroup that is not frozen yet, and returns whether all processes had stopped.
  /// Call it until it returns true, since a running process can move to another cgroup.
  bool freeze();
  /// Thaws the cgroups that freeze() froze, and not those that a user had frozen.
  void thaw();
  bool holds_any() const { return !switches_.empty(); }

 private:
  bool gather_strays();
  bool freeze_cgroup(const std::string& path);

  std::map<std::string, Descriptor> switches_;  ///< The `cgroup.freeze` of each that it froze.
  bool has_strays_ = false;
};

}  // namespace airlock::guest
