#include "storage/block_map.hpp"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <span>

namespace airlock::storage {
namespace {

constexpr std::uint32_t extents_per_request = 1024;

// With any other flag, such as for compressed data, equal addresses need not mean equal bytes.
bool is_plainly_shared(const fiemap_extent& extent) {
  return (extent.fe_flags & ~FIEMAP_EXTENT_LAST) == FIEMAP_EXTENT_SHARED &&
         (extent.fe_logical | extent.fe_physical | extent.fe_length) % page_bytes == 0;
}

}  // namespace

BlockMap::BlockMap(const File& file) {
  std::vector<std::uint64_t> space((sizeof(fiemap) + extents_per_request * sizeof(fiemap_extent)) /
                                   sizeof(std::uint64_t));
  auto* request = reinterpret_cast<fiemap*>(space.data());
  for (std::uint64_t start = 0;;) {
    request->fm_start = start;
    request->fm_length = FIEMAP_MAX_OFFSET - start;
    request->fm_flags = FIEMAP_FLAG_SYNC;
    request->fm_extent_count = extents_per_request;
    if (ioctl(file.descriptor(), FS_IOC_FIEMAP, request) != 0) return;
    for (const fiemap_extent& extent : std::span(request->fm_extents, request->fm_mapped_extents)) {
      start = extent.fe_logical + extent.fe_length;
      if (!is_plainly_shared(extent)) continue;
      extents_.push_back({{extent.fe_logical / page_bytes, extent.fe_length / page_bytes},
                          extent.fe_physical / page_bytes});
    }
    if (request->fm_mapped_extents < extents_per_request) return;
  }
}

std::optional<std::uint64_t> BlockMap::block_of(std::uint64_t page) const {
  const auto found = std::ranges::upper_bound(
      extents_, page, {}, [](const Extent& extent) { return extent.pages.end(); });
  if (found == extents_.end() || found->pages.first > page) return std::nullopt;
  return found->first_block + (page - found->pages.first);
}

bool BlockMap::shares(PageRange pages, const BlockMap& other, std::uint64_t first_there) const {
  for (std::uint64_t place = 0; place < pages.count; ++place) {
    const std::optional<std::uint64_t> block = block_of(pages.first + place);
    if (!block || block != other.block_of(first_there + place)) return false;
  }
  return true;
}

}  // namespace airlock::storage
