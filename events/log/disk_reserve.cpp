#include "events/log/disk_reserve.hpp"

#include <algorithm>

namespace airlock {
namespace {

constexpr std::int64_t reserve_mib = 32;
constexpr std::int64_t reserve_step_mib = 4;

}  // namespace

void DiskReserve::adjust() const {
  const std::int64_t free_mib = free_disk_mib(folder_);
  const auto held_mib = static_cast<std::int64_t>(file_.size() >> 20);
  if (free_mib < reserve_step_mib / 2) {
    file_.resize(std::max<std::int64_t>(held_mib - reserve_step_mib, 0) << 20);
  } else if (held_mib < reserve_mib && free_mib > 2 * disk_floor_mib + reserve_mib) {
    // If this fails the log goes on without, and the next write tries again.
    fallocate(file_.descriptor(), 0, 0, reserve_mib << 20);
  }
}

}  // namespace airlock
