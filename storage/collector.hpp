#pragma once

#include "storage/image_record.hpp"

namespace airlock::storage {

/// Frees the pages that no folder needs, in packs that some still do need.
///
/// It replaces such a pack, folder by folder, with a copy that has only the needed pages. Either
/// file serves a folder, so a crash at any point harms nothing. For one thread at a time.
class Collector {
 public:
  /// Looks at the folders in `parents`, and returns the bytes that it has dropped. It waits for
  /// the disk, and leaves alone what it cannot read.
  std::uint64_t collect(const std::vector<Path>& parents);

 private:
  /// For each pack, the images that named it when it was last found to be needed.
  std::map<PackId, std::set<std::uint64_t>> needed_by_;
};

}  // namespace airlock::storage
