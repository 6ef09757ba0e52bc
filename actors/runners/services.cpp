#include "actors/runners/services.hpp"

#include "actors/runners/capacity/disk_accounts.hpp"
#include "actors/runners/cluster_seams.hpp"

namespace airlock {

void require_disk_room(const HostRoom& room) {
  if (room.disk_mib >= disk_floor_mib) return;
  throw Failure(Errc::capacity_unavailable, "the host's disk is full; delete something");
}

void Services::note_change(const std::string& sandbox) const {
  if (registry != nullptr) registry->note_change(sandbox);
}

Task<HostRoom> Services::recent_room() const {
  constexpr Duration age_max{20};
  const Instant now = runtime.clock.now();
  if (abs(now - last_room_at) > age_max) {
    last_room = co_await on_pool(host_room);
    last_room_at = now;
  }
  co_return last_room;
}

Task<void> Services::require_disk_room() const {
  // The more room there was, the longer the last probe holds. A probe costs a command 0.3 ms.
  constexpr std::int64_t fastest_mib_per_ms = 16;
  const Duration safe_age((last_room.disk_mib - disk_floor_mib) / fastest_mib_per_ms);
  if (abs(runtime.clock.now() - last_room_at) < std::min(safe_age, Duration(5000))) co_return;
  airlock::require_disk_room(co_await recent_room());
}

Task<void> Services::require_disk_share(std::string tenant, DiskClaim claim) const {
  if (disk != nullptr) co_await disk->require_room(std::move(tenant), claim);
}

// More than admission asks for, or one guest could stay just above it and keep others suspended.
std::int64_t Services::memory_reserve_mib(const HostRoom& room) const {
  constexpr std::int64_t memories_per_margin = 32;
  return settings.admission.free_memory_mib + room.memory_total_mib / memories_per_margin;
}

}  // namespace airlock
