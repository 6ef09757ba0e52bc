#include "actors/rules/share_rules.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>

namespace airlock {
namespace {

// A tenant may hold this many times what is left for the others. So shares shrink as the disk
// fills, the largest tenant is stopped first, and it always leaves some room.
constexpr std::int64_t disk_share_factor = 9;

}  // namespace

DiskRoom disk_room(const DiskSpace& space, std::int64_t tenant_bytes,
                   std::optional<std::int64_t> limit_mib) {
  std::int64_t share_left = space.free - space.reserve;
  if (space.is_shared) {
    // Files that share blocks by reflink can add up to more than the filesystem holds.
    const std::int64_t held = std::clamp<std::int64_t>(tenant_bytes, 0, space.used);
    share_left = (disk_share_factor * share_left - held) / (disk_share_factor + 1);
  }
  if (!limit_mib) return {share_left, false};
  const std::int64_t limit_left = *limit_mib * bytes_per_mib - tenant_bytes;
  return {std::min(share_left, limit_left), limit_left <= std::max<std::int64_t>(share_left, 0)};
}

const ResidentVm* choose_vm_to_suspend(std::span<const ResidentVm> vms, std::int64_t available_mib,
                                       std::int64_t reserve_mib) {
  std::int64_t expected_mib = available_mib;
  std::map<std::string, std::int64_t> held;
  for (const ResidentVm& vm : vms) (vm.is_leaving ? expected_mib : held[vm.tenant]) += vm.mib;

  // A suspend takes a while, and meanwhile a guest that grows could use up the reserve.
  const bool only_growing = expected_mib >= reserve_mib;
  if (only_growing && available_mib >= reserve_mib / 2) return nullptr;

  // Shares are equal, so the tenant that holds most is furthest over its own.
  const auto rank = [&](const ResidentVm& vm) { return std::pair(held.at(vm.tenant), vm.mib); };
  const ResidentVm* chosen = nullptr;
  for (const ResidentVm& vm : vms) {
    if (vm.is_leaving || vm.is_exempt || vm.mib == 0 || (only_growing && !vm.is_growing)) continue;
    if (chosen == nullptr || rank(vm) > rank(*chosen)) chosen = &vm;
  }
  return chosen;
}

Failure too_much_memory(std::int64_t limit_mib, std::int64_t used_mib) {
  return {Errc::quota_exceeded,
          fmt::format("the tenant's VMs, with those of volumes in use, may have {} MiB of memory, "
                      "and have {}; suspend or delete some",
                      limit_mib, used_mib),
          {{"reason", "quota_exceeded"}}};
}

Failure too_many_sandboxes(std::int64_t limit, std::int64_t taken) {
  return {Errc::quota_exceeded, fmt::format("the tenant's limit on sandboxes is {}, and it has {}; "
                                            "delete some. A volume counts as one",
                                            limit, taken)};
}

}  // namespace airlock
