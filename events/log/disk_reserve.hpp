#pragma once

#include "base/files.hpp"

namespace airlock {

/// With less than this free, only the log writes, so that a delete can still commit.
inline constexpr std::int64_t disk_floor_mib = 32;

/// Holds back disk space in a file, and gives it up bit by bit once the disk is full.
class DiskReserve {
 public:
  explicit DiskReserve(const Path& folder)
      : folder_(folder), file_(folder / "reserve", O_RDWR | O_CREAT) {}

  /// Call it before each write. It waits for the disk.
  void adjust() const;

 private:
  Path folder_;
  File file_;
};

}  // namespace airlock
