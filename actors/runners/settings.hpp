#pragma once

#include <cstdint>

#include "base/usage.hpp"
#include "events/network_policy.hpp"
#include "network/egress_settings.hpp"

namespace airlock {

/// What an operator can choose about the core.
struct CoreSettings {
  int warm_machines = 0;
  int memory_mib_max = 8192;
  std::uint64_t output_bytes_max = 1024 * 1024 * 1024;
  Duration boot_timeout = std::chrono::seconds(60);
  int starts_at_once = 4;
  int request_queue_length = 1024;  ///< The most changes that may wait to commit.
  AdmissionSettings admission;
  EgressSettings egress;
  std::vector<EgressProfile> egress_profiles;
  std::optional<Duration> keep_output;   ///< After a command's exit. Empty: for ever.
  std::optional<Duration> keep_history;  ///< After a sandbox's deletion. Empty: for ever.
};

}  // namespace airlock
