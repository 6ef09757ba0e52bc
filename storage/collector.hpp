#pragma once

#include "storage/image_record.hpp"

namespace airlock::storage {

/// The garbage collector of the page store: frees unused pages inside packs that are still used.
///
/// It replaces such a pack, folder by folder, with a copy that has only the needed pages. A folder
/// works with either file, so a crash at any point is harmless. For one thread at a time.
class Collector {
 public:
  /// Runs one pass over the folders in `parents`, and returns the number of bytes freed. Waits for
  /// the disk, and skips folders and packs that it cannot read.
  std::uint64_t collect(const std::vector<Path>& parents);

 private:
  /// The images that used each pack when it was last examined. It is skipped until one goes.
  std::map<PackId, std::set<std::uint64_t>> needed_by_;
};

}  // namespace airlock::storage
