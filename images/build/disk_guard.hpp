#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"

/// A small archive can unpack to any size, so a build stops before it fills the disk.
namespace airlock {

/// For blocking work.
class DiskGuard {
 public:
  explicit DiskGuard(Path place) : place_(std::move(place)) {}

  /// Call it before each write. Throws `capacity_unavailable`.
  void admit(std::size_t bytes);

 private:
  Path place_;
  std::size_t admitted_ = 0;  ///< How much more may be written before the next look.
};

/// What a build may still write to the filesystem that holds `place`. It blocks.
std::int64_t build_room_mib(const Path& place);

/// Cancels `work`, and throws `capacity_unavailable`, once that room is gone.
Task<void> while_disk_has_room(Runtime runtime, Path place, Task<void> work);

}  // namespace airlock
