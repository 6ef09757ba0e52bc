#pragma once

#include "base/files.hpp"
#include "events/usage.hpp"

/// Measures free memory and VMs' use of it. Calls may block, and any thread may make them.
namespace airlock {

struct MemoryLevel {
  std::int64_t available_mib = 0;  ///< With the page cache, which the kernel can reclaim.
  std::int64_t total_mib = 0;
};

/// Measures how much memory VMs can still take before the kernel's OOM killer acts.
class MemoryGauge {
 public:
  /// Heeds the limits of `group`, a path in the hierarchy at `mount`, and of the cgroups above it.
  MemoryGauge(const Path& mount, const Path& group);

  /// A gauge for the cgroup that holds all VMs. That is the server's own, unless VMs have cgroups
  /// below `parent`, which means the same as in the constructor of Cgroups.
  static MemoryGauge for_vms(bool have_cgroups, const std::string& parent);

  /// Returns the level of the host or of one of the cgroups, whichever has the least available.
  [[nodiscard]] MemoryLevel read() const;

 private:
  std::vector<Path> groups_;
};

/// The memory that ending the folder's VMM process would free; 0 if there is no process.
std::int64_t resident_mib(const Path& folder);

/// Empty if the folder has no VMM process.
std::optional<VmReading> read_counters(const Path& folder);

/// The CPU time of a process, in microseconds. It does not block.
std::optional<std::int64_t> cpu_us_of(int pid);

}  // namespace airlock
