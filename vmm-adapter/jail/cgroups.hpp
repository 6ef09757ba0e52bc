#pragma once

#include "events/machine.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// Gives each VMM a cgroup that limits its CPU, memory and threads, in cgroup v2 or v1.
/// Calls may block, and any thread may make them.
class Cgroups {
 public:
  /// `parent` is a path within the hierarchy. By default it is /airlock in v2, and in v1 the
  /// server's own cgroup. Clears away what dead VMMs have left there. Throws if it cannot be used.
  explicit Cgroups(const std::string& parent);

  /// `process` starts with the pid. Returns the files to which the process writes 0 to join.
  [[nodiscard]] std::vector<std::string> create(const std::string& process,
                                                const MachineSize& size) const;
  void remove(const std::string& process) const;

 private:
  void remove_abandoned() const;

  bool v2_;
  Path cpu_, memory_, pids_;  ///< The parents, which in v2 are one.
};

}  // namespace airlock
