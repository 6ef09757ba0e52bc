#pragma once

#include "base/files.hpp"
#include "storage/page_ranges.hpp"

namespace airlock::storage {

/// Where a file's reflinked pages lie on the device. Two files with the same block have the same
/// bytes there, since a write to either would have given it another.
class BlockMap {
 public:
  BlockMap() = default;
  /// It writes the file back first, so nothing may write to the file meanwhile or afterwards.
  explicit BlockMap(const File& file);

  [[nodiscard]] bool is_empty() const { return extents_.empty(); }
  /// Whether each of these pages is in the same block as that of `other`, from `first_there` on.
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
