#pragma once

#include <array>
#include <functional>

#include "storage/pack.hpp"

namespace airlock::storage {

inline constexpr std::uint64_t leaf_pages = page_bytes / sizeof(PageId);

/// The page ids of 2 MiB. A leaf is itself stored as a page, so tables share unchanged leaves.
using Leaf = std::array<PageId, leaf_pages>;

/// A stored disk or memory: a two-level map from page numbers to pages in packs.
struct PageTable {
  std::uint64_t pages = 0;                 ///< The size of the disk or memory; 0 if none is stored.
  std::map<std::uint64_t, PageId> leaves;  ///< By leaf number, without all-zero leaves.
  std::map<PackId, std::int64_t> pointers;  ///< The number of references to each pack.

  [[nodiscard]] PageId leaf_id(std::uint64_t number) const;
  /// A hash of the table. Tables with equal digests have equal content.
  [[nodiscard]] std::uint64_t digest() const;
};

Leaf read_leaf(PackReader& packs, PageId id);

/// Pages that are all zeroes, or at most `batch_pages` that lie in consecutive slots from `id` on.
struct PageRun {
  PageRange range;
  PageId id = zero_page;
};

void for_each_run(PackReader& packs, const PageTable& table, const PageRanges& ranges,
                  const std::function<void(PageRun)>& visit);

}  // namespace airlock::storage
