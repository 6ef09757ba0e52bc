#pragma once

#include "base/files.hpp"
#include "storage/page_ranges.hpp"

namespace airlock::storage {

/// Maps a file's reflinked pages to their blocks on the device. Files that share a block have the
/// same bytes there, so comparing maps can replace comparing content.
class BlockMap {
 public:
  BlockMap() = default;
  /// Flushes `file` and reads its extents. The map is valid only while the file is not written.
  explicit BlockMap(const File& file);

  [[nodiscard]] bool is_empty() const { return extents_.empty(); }
  /// Whether `pages` share their blocks with the pages of `other` that start at `first_there`.
  [[nodiscard]] bool shares(PageRange pages, const BlockMap& other,
                            std::uint64_t first_there) const;

 private:
  struct Extent {
    PageRange pages;
    std::uint64_t first_block;
  };

  [[nodiscard]] std::optional<std::uint64_t> block_of(std::uint64_t page) const;

  std::vector<Extent> extents_;
};

}  // namespace airlock::storage
