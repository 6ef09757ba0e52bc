#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace airlock::storage {

inline constexpr std::uint64_t page_bytes = 4096;
/// How many pages are read or written at a time.
inline constexpr std::uint64_t batch_pages = 64;

struct PageRange {
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  [[nodiscard]] std::uint64_t end() const { return first + count; }
  bool operator==(const PageRange&) const = default;
};

/// Ranges in ascending order, with no overlaps.
using PageRanges = std::vector<PageRange>;

/// Adds `range`, merging it with the last range if they touch. It must not start before that one.
void append(PageRanges& ranges, PageRange range);

PageRanges union_of(const PageRanges& left, const PageRanges& right);
std::uint64_t pages_in(const PageRanges& ranges);

/// Calls `visit` with each range, cut into pieces of at most `batch_pages`.
template <class Visit>
void for_each_batch(const PageRanges& ranges, Visit visit) {
  for (const PageRange& range : ranges) {
    for (std::uint64_t first = range.first; first < range.end(); first += batch_pages) {
      visit(PageRange{first, std::min(batch_pages, range.end() - first)});
    }
  }
}

}  // namespace airlock::storage
