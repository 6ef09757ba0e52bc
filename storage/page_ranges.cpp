#include "storage/page_ranges.hpp"

#include <algorithm>

namespace airlock::storage {

void append(PageRanges& ranges, PageRange range) {
  if (range.count == 0) return;
  if (ranges.empty() || ranges.back().end() < range.first) return ranges.push_back(range);
  ranges.back().count = std::max(ranges.back().end(), range.end()) - ranges.back().first;
}

PageRanges union_of(const PageRanges& left, const PageRanges& right) {
  PageRanges sorted;
  std::ranges::merge(left, right, std::back_inserter(sorted), {}, &PageRange::first,
                     &PageRange::first);
  PageRanges joined;
  for (const PageRange& range : sorted) append(joined, range);
  return joined;
}

std::uint64_t pages_in(const PageRanges& ranges) {
  std::uint64_t pages = 0;
  for (const PageRange& range : ranges) pages += range.count;
  return pages;
}

}  // namespace airlock::storage
