#include "guest/agent/free_space.hpp"

#include <linux/fsmap.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

namespace airlock::guest {
namespace {

constexpr std::size_t extents_per_query = 512;
constexpr std::uint64_t scrub_step_bytes = 2 * 1024 * 1024;

/// Returns false if the list is full.
bool add_free_extent(const fsmap& extent, std::uint64_t from, protocol::BlockRanges& listed) {
  constexpr std::uint64_t block_bytes = protocol::disk_block_bytes;
  const std::uint64_t first =
      std::max<std::uint64_t>(from, (extent.fmr_physical + block_bytes - 1) / block_bytes);
  const std::uint64_t end = (extent.fmr_physical + extent.fmr_length) / block_bytes;
  if (first >= end) return true;
  if (listed.ranges.size() == protocol::block_ranges_listed_max) return false;
  listed.ranges.emplace_back(first, end - first);
  return true;
}

// What stays free is several times the watermarks at which the kernel begins to reclaim.
std::uint64_t spare_memory_bytes() {
  struct sysinfo system{};
  if (sysinfo(&system) < 0) return 0;
  const std::uint64_t free = system.freeram * system.mem_unit;
  const std::uint64_t kept = 32 * 1024 * 1024 + system.totalram * system.mem_unit / 32;
  return free - std::min(free, kept);
}

}  // namespace

int list_free_blocks(int filesystem, std::uint64_t from, protocol::BlockRanges& listed) {
  struct stat status{};
  if (fstat(filesystem, &status) < 0) return errno;
  alignas(fsmap_head) std::array<char, sizeof(fsmap_head) + extents_per_query * sizeof(fsmap)>
      room{};
  auto* query = reinterpret_cast<fsmap_head*>(room.data());
  query->fmh_count = extents_per_query;
  const auto device = static_cast<__u32>(status.st_dev);
  query->fmh_keys[0] = {.fmr_device = device, .fmr_physical = from * protocol::disk_block_bytes};
  query->fmh_keys[1] = {.fmr_device = device,
                        .fmr_flags = ~0U,
                        .fmr_physical = ~0ULL,
                        .fmr_owner = ~0ULL,
                        .fmr_offset = ~0ULL};
  for (;;) {
    if (ioctl(filesystem, FS_IOC_GETFSMAP, query) < 0) return errno;
    for (const fsmap& extent : std::span(&query->fmh_recs[0], query->fmh_entries)) {
      const bool is_free =
          (extent.fmr_flags & FMR_OF_SPECIAL_OWNER) != 0 && extent.fmr_owner == FMR_OWN_FREE;
      if (is_free && !add_free_extent(extent, from, listed)) {
        listed.has_more = true;
        return 0;
      }
    }
    if (query->fmh_entries < extents_per_query) return 0;
    fsmap_advance(query);
  }
}

// The kernel hands out small fragments first, which the balloon never reports, and then the blocks
// that were freed last. It zeroes each page as it does.
int scrub_free_memory(std::uint64_t bytes) {
  bytes = std::min(bytes, spare_memory_bytes());
  if (bytes == 0) return 0;
  void* area = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (area == MAP_FAILED) return errno;
  madvise(area, bytes, MADV_DONTFORK);
  for (std::uint64_t done = 0; done < bytes; done += scrub_step_bytes) {
    char* step = static_cast<char*>(area) + done;
    const std::uint64_t size = std::min(scrub_step_bytes, bytes - done);
    if (spare_memory_bytes() < size || madvise(step, size, MADV_POPULATE_WRITE) < 0) break;
    // A process that needs these pages meanwhile just takes them.
    madvise(step, size, MADV_FREE);
  }
  munmap(area, bytes);
  return 0;
}

}  // namespace airlock::guest
