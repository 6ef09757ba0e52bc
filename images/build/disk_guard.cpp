#include "images/build/disk_guard.hpp"

namespace airlock {
namespace {

constexpr std::int64_t spared_disk_mib = 512;
constexpr std::size_t bytes_between_checks = 8 * 1024 * 1024;
constexpr Duration time_between_checks{50};

void require_room(const Path& place) {
  if (build_room_mib(place) > 0) return;
  throw Failure(Errc::capacity_unavailable, "the host's disk is full; delete something");
}

Task<void> watch_room(Runtime runtime, Path place) {
  for (;; co_await runtime.clock.sleep(time_between_checks)) {
    co_await blocking(runtime.pool, [&] { require_room(place); });
  }
}

}  // namespace

void DiskGuard::admit(std::size_t bytes) {
  if (bytes > admitted_) {
    require_room(place_);
    admitted_ = bytes + bytes_between_checks;
  }
  admitted_ -= bytes;
}

std::int64_t build_room_mib(const Path& place) {
  return std::max<std::int64_t>(free_disk_mib(place) - spared_disk_mib, 0);
}

Task<void> while_disk_has_room(Runtime runtime, Path place, Task<void> work) {
  return either(std::move(work), watch_room(std::move(runtime), std::move(place)));
}

}  // namespace airlock
