#pragma once

#include "base/json.hpp"

namespace airlock {

/// What a sandbox has cost its hosts. Every figure can be summed.
struct UsageTotals {
  std::int64_t cpu_us = 0;
  std::int64_t vm_ms = 0;          ///< For how long it has had a VM, running or paused.
  std::int64_t memory_mib_ms = 0;  ///< Of the memory that its VM shares with no other.
  std::int64_t disk_read_bytes = 0;
  std::int64_t disk_written_bytes = 0;
  std::int64_t sent_bytes = 0;
  std::int64_t received_bytes = 0;
  bool operator==(const UsageTotals&) const = default;
};
BOOST_DESCRIBE_STRUCT(UsageTotals, (),
                      (cpu_us, vm_ms, memory_mib_ms, disk_read_bytes, disk_written_bytes,
                       sent_bytes, received_bytes))

UsageTotals operator+(UsageTotals sum, const UsageTotals& more);
/// What `later` has beyond `earlier`. No figure is below zero.
UsageTotals operator-(UsageTotals later, const UsageTotals& earlier);

/// The kernel's counters for one VMM process, which outlast a server.
struct VmReading {
  std::string process;  ///< Tells it from the sandbox's earlier ones.
  Instant at;
  std::int64_t cpu_us = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t disk_read_bytes = 0;
  std::int64_t disk_written_bytes = 0;
  int pid = 0;
};
BOOST_DESCRIBE_STRUCT(VmReading, (),
                      (process, at, cpu_us, memory_bytes, disk_read_bytes, disk_written_bytes, pid))

/// What was used from one reading to the next.
UsageTotals usage_between(const VmReading& earlier, const VmReading& later);

/// It has totals and not increases, so that a repeat adds nothing.
struct UsageMeasured {
  static constexpr std::string_view type = "sandbox.usage_measured";
  UsageTotals totals;  ///< Of all its VMs so far. The gateway reports the network's.
  VmReading reading;
  Instant since;  ///< When the use began that no earlier event has.
};
BOOST_DESCRIBE_STRUCT(UsageMeasured, (), (totals, reading, since))

struct SandboxUsage {
  UsageMeasured of_vms;
  UsageTotals of_network;
  /// The hour to which the latest increase belongs, and the range of all such hours.
  Instant hour;
  std::optional<Instant> first_hour;
  Instant last_hour;

  [[nodiscard]] UsageTotals totals() const { return of_vms.totals + of_network; }
  void book_at(Instant at);
};
BOOST_DESCRIBE_STRUCT(SandboxUsage, (), (of_vms, of_network, hour, first_hour, last_hour))

inline Instant hour_of(Instant at) { return std::chrono::floor<std::chrono::hours>(at); }

/// As clients see it.
Json describe_usage(const UsageTotals& totals);

}  // namespace airlock
