#include "guest/agent/block_set.hpp"

#include <algorithm>

namespace airlock::guest {
namespace {

constexpr std::size_t block_ranges_kept_max = 64 * 1024;

}  // namespace

void BlockSet::add(std::uint64_t first, std::uint64_t end) {
  if (ranges_.size() == block_ranges_kept_max) {
    merge(0);
    for (std::uint32_t gap = 1; ranges_.size() > block_ranges_kept_max / 2; gap *= 2) merge(gap);
  }
  ranges_.push_back({static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(end)});
  is_merged_ = false;
}

void BlockSet::add(const BlockSet& other) {
  for (const Range range : other.ranges_) add(range.first, range.end);
}

protocol::BlockRanges BlockSet::list(std::uint64_t from) {
  if (!is_merged_) merge(0);
  protocol::BlockRanges listed{.is_known = true};
  auto range = std::ranges::upper_bound(ranges_, from, std::less<>(), &Range::end);
  for (; range != ranges_.end() && listed.ranges.size() < protocol::block_ranges_listed_max;
       ++range) {
    const std::uint64_t first = std::max<std::uint64_t>(range->first, from);
    listed.ranges.emplace_back(first, range->end - first);
  }
  listed.has_more = range != ranges_.end();
  return listed;
}

void BlockSet::merge(std::uint32_t gap_max) {
  if (!is_merged_) std::ranges::sort(ranges_, {}, &Range::first);
  is_merged_ = true;
  std::size_t kept = 0;
  for (const Range range : ranges_) {
    if (kept > 0 && range.first <= ranges_[kept - 1].end + gap_max) {
      ranges_[kept - 1].end = std::max(ranges_[kept - 1].end, range.end);
    } else {
      ranges_[kept++] = range;
    }
  }
  ranges_.resize(kept);
}

}  // namespace airlock::guest
