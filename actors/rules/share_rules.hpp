#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include "base/error.hpp"
#include "base/usage.hpp"

/// How tenants share the host's disk and memory. docs/reference/limits.md explains the rules.
namespace airlock {

inline constexpr std::int64_t bytes_per_mib = 1024 * 1024;

struct DiskRoom {
  std::int64_t bytes = 0;    ///< What a tenant may still write. Negative by as much as it is over.
  bool is_by_limit = false;  ///< Its own limit binds, and not its share of the host.
};

DiskRoom disk_room(const DiskSpace& space, std::int64_t tenant_bytes,
                   std::optional<std::int64_t> limit_mib);

struct ResidentVm {
  std::string sandbox;
  std::string tenant;
  std::int64_t mib = 0;
  bool is_leaving = false;  ///< It is being suspended for memory already.
  bool is_growing = false;
  bool is_exempt = false;  ///< Its suspend has just failed.
};

/// Which VM to suspend next, so that `available_mib` comes back to `reserve_mib`. Null if none.
const ResidentVm* choose_vm_to_suspend(std::span<const ResidentVm> vms, std::int64_t available_mib,
                                       std::int64_t reserve_mib);

/// The refusals at a tenant's limits.
Failure too_much_memory(std::int64_t limit_mib, std::int64_t used_mib);
Failure too_many_sandboxes(std::int64_t limit, std::int64_t taken);

}  // namespace airlock
