#pragma once

#include <array>
#include <functional>

#include "storage/pack.hpp"

namespace airlock::storage {

inline constexpr std::uint64_t leaf_pages = page_bytes / sizeof(PageId);

/// Names the content of 2 MiB. It is stored as a page itself, so tables share what is the same.
using Leaf = std::array<PageId, leaf_pages>;

/// A stored disk or memory.
struct PageTable {
  std::uint64_t pages = 0;                  ///< The flat file's size. With 0, there is none.
  std::map<std::uint64_t, PageId> leaves;   ///< By their number. Those of zeroes are left out.
  std::map<PackId, std::int64_t> pointers;  ///< How often it and its leaves name each pack.

  [[nodiscard]] PageId leaf_id(std::uint64_t number) const;
  /// Equal digests stand for equal content.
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
