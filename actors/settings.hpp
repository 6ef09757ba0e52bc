#pragma once

#include <cstdint>

#include "events/time.hpp"

namespace airlock {

/// What an operator can choose about the core.
struct CoreSettings {
  int warm_machines = 0;
  int memory_mib_max = 8192;
  std::uint64_t output_bytes_max = 1024 * 1024 * 1024;
  Duration boot_timeout = std::chrono::seconds(60);
};

}  // namespace airlock
