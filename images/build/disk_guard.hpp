#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

/// A small archive can unpack to any size, so a build stops before it fills the disk.
namespace airlock {

/// Checks the free disk space as blocking code writes.
class DiskGuard {
 public:
  explicit DiskGuard(Path place) : place_(std::move(place)) {}

  /// Call it before writing `bytes`. Throws `capacity_unavailable` if the disk is nearly full.
  void admit(std::size_t bytes);

 private:
  Path place_;
  std::size_t admitted_ = 0;  ///< Bytes that may be written before the next check.
};

/// What a build may still write to the filesystem that holds `place`. It blocks.
std::int64_t build_room_mib(const Path& place);

/// Runs `work`, but cancels it and throws `capacity_unavailable` once build_room_mib() is 0.
Task<void> while_disk_has_room(Runtime runtime, Path place, Task<void> work);

}  // namespace airlock
