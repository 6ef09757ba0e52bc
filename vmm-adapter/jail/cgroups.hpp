#pragma once

#include "base/files.hpp"
#include "events/machine.hpp"

namespace airlock {

/// A new, empty cgroup, and what a process needs to join it.
struct NewCgroup {
  std::string name;
  Descriptor folder;                    ///< In v2: for ProcessSpec::cgroup.
  std::vector<std::string> task_files;  ///< In v1: a process joins by writing 0 to each.
};

/// Gives each VMM a cgroup that limits its CPU, memory and threads, in cgroup v2 or v1.
/// Calls may block, and any thread may make them.
class Cgroups {
 public:
  /// `parent` is a path within the hierarchy. By default it is /airlock in v2, and in v1 the
  /// server's own cgroup. Clears away what dead VMMs have left there. Throws if it cannot be used.
  explicit Cgroups(const std::string& parent);

  [[nodiscard]] NewCgroup create(const MachineSize& size) const;
  void limit(const std::string& name, const MachineSize& size) const;
  void remove(const std::string& name) const;
  /// Returns the cgroup's folders: one in v2, and one for each controller in v1.
  [[nodiscard]] std::vector<std::string> folders_of(const std::string& name) const;

 private:
  void remove_abandoned() const;

  bool v2_;
  Path cpu_, memory_, pids_;  ///< The parent cgroups; all the same in v2.
};

}  // namespace airlock
