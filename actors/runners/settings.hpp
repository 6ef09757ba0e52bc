#pragma once

#include <cstdint>

#include "events/network_policy.hpp"

namespace airlock {

/// When a VM may start.
struct AdmissionSettings {
  int machines = 1000;
  std::int64_t memory_mib = INT32_MAX;  ///< The sum of all guests' sizes, overcommit included.
  std::int64_t free_memory_mib = 256;   ///< What the host must have left.
  std::int64_t free_disk_mib = 1024;
  int queue_length = 1024;
  Duration timeout = std::chrono::seconds(30);
};

/// What an operator can choose about the core.
struct CoreSettings {
  int warm_machines = 0;
  int memory_mib_max = 8192;
  std::uint64_t output_bytes_max = 1024 * 1024 * 1024;
  Duration boot_timeout = std::chrono::seconds(60);
  int starts_at_once = 4;
  int request_queue_length = 1024;  ///< Changes that wait for their turn to commit.
  AdmissionSettings admission;
  EgressSettings egress;
  std::optional<Duration> keep_output;   ///< After a command's exit. Empty: for ever.
  std::optional<Duration> keep_history;  ///< After a sandbox's deletion. Empty: for ever.
};

}  // namespace airlock
