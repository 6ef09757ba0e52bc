#pragma once

#include <map>
#include <string>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Stops every process but the agent, with the freezer of the cgroups at the top of the tree.
class ProcessFreezer {
 public:
  /// Freezes what is not frozen yet, and returns whether all had stopped. Until then a process can
  /// still move, so call it again.
  bool freeze();
  /// Leaves alone what somebody else had frozen.
  void thaw();

 private:
  bool gather_strays();
  bool freeze_cgroup(const std::string& path);

  std::map<std::string, Descriptor> switches_;  ///< The `cgroup.freeze` of each that it froze.
  bool has_strays_ = false;
};

}  // namespace airlock::guest
