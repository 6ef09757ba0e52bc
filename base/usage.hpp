#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"

namespace airlock {

/// Figures of what is in use on a host, and of what may be.

/// What the host has free.
struct HostRoom {
  std::int64_t memory_mib = 0;
  std::int64_t disk_mib = 0;
  std::int64_t memory_total_mib = 0;
  std::int64_t disk_used_mib = 0;
};

/// It may block.
using HostProbe = std::function<HostRoom()>;

/// Some VMs, and the sum of their sizes.
struct MachineLoad {
  int machines = 0;
  std::int64_t memory_mib = 0;
};

/// When a VM may start.
struct AdmissionSettings {
  int machines = 1000;
  std::int64_t memory_mib = INT32_MAX;  ///< The sum of all guests' sizes, overcommit included.
  std::int64_t free_memory_mib = 256;   ///< What the host must have left.
  std::int64_t free_disk_mib = 1024;
  int queue_length = 1024;
  Duration timeout = std::chrono::seconds(30);
};

/// The filesystem of the data directory, in bytes.
struct DiskSpace {
  std::int64_t free = 0;
  std::int64_t used = 0;
  std::int64_t reserve = 0;  ///< Kept free for the log, wakes and suspends.
  bool is_shared = false;    ///< The server has more than one tenant.
};

struct SandboxDiskUse {
  std::string id;
  bool is_deleted = false;
  std::int64_t bytes = 0;  ///< With its snapshots and its output.
};

/// In bytes.
struct TenantDiskUse {
  std::int64_t sandboxes = 0;
  std::int64_t snapshots = 0;
  std::int64_t output = 0;
  std::int64_t templates = 0;
  std::int64_t purgeable = 0;           ///< The part of the output whose sandboxes are deleted.
  std::vector<SandboxDiskUse> largest;  ///< A few, the largest first.

  [[nodiscard]] std::int64_t total() const { return sandboxes + snapshots + output + templates; }
};

/// What has passed through a gateway since it opened.
struct Traffic {
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::uint64_t open_connections = 0;
  std::uint64_t connections = 0;
  std::uint64_t denied_connections = 0;
  std::uint64_t denials = 0;     ///< Denied connections and denied DNS look-ups together.
  std::string last_denied_host;  ///< The name, or else the address, of the latest of those.
};

}  // namespace airlock
