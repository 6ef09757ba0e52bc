#pragma once

#include "base/files.hpp"

/// Calls may block, and any thread may make them.
namespace airlock {

struct MemoryLevel {
  std::int64_t available_mib = 0;  ///< With the page cache, which the kernel can reclaim.
  std::int64_t total_mib = 0;
};

/// Tells how far VMs are from the kernel's OOM killer.
class MemoryGauge {
 public:
  /// Heeds the limits of `group`, a path in the hierarchy at `mount`, and of the cgroups above it.
  MemoryGauge(const Path& mount, const Path& group);

  /// For the cgroup that holds all VMs: the server's own, unless they get cgroups below `parent`,
  /// which is as Cgroups takes it.
  static MemoryGauge for_vms(bool have_cgroups, const std::string& parent);

  /// Of the host or of a cgroup, whichever has least available.
  [[nodiscard]] MemoryLevel read() const;

 private:
  std::vector<Path> groups_;
};

/// What the end of the VMM in the folder would free. 0 if it has none.
std::int64_t resident_mib(const Path& folder);

}  // namespace airlock
