#include "vmm-adapter/link/disk_requests.hpp"

#include <sys/stat.h>

#include "base/crypto.hpp"

namespace airlock {
namespace {

static_assert(protocol::disk_block_bytes == storage::page_bytes);

// Past this, reading the whole disk is as quick.
constexpr std::size_t reported_ranges_max = 256 * 1024;

struct RangeList {
  storage::PageRanges ranges;
  std::optional<std::uint64_t> goes_on_from;
};

/// Parses an answer; nullopt if the agent cannot tell, or a range is out of order or of bounds.
std::optional<RangeList> ranges_in(const Json& answer, std::uint64_t from, std::uint64_t end) {
  auto parsed = attempt([&] { return answer.get<protocol::BlockRanges>(); });
  if (parsed.error() != nullptr || !parsed.value().is_known) return std::nullopt;
  RangeList list;
  for (const auto& [first, count] : parsed.value().ranges) {
    if (first < from || first >= end || count == 0 || count > end - first) return std::nullopt;
    append(list.ranges, {first, count});
    from = first + count;
  }
  if (!parsed.value().has_more) return list;
  if (list.ranges.empty()) return std::nullopt;
  list.goes_on_from = from;
  return list;
}

}  // namespace

Task<storage::DiskReport> ask_for_disk_writes(Guest& guest, std::string since,
                                              std::uint64_t disk_pages) {
  storage::DiskReport report{.next_epoch = to_hex(random_bytes(16))};
  storage::PageRanges written;
  for (std::optional<std::uint64_t> from = 0; from;) {
    const Json answer = co_await guest.call(protocol::DiskWrites{since, report.next_epoch, *from});
    const std::optional<RangeList> list = ranges_in(answer, *from, disk_pages);
    if (!list || since.empty() || written.size() > reported_ranges_max) co_return report;
    for (const storage::PageRange& range : list->ranges) append(written, range);
    from = list->goes_on_from;
  }
  report.written = std::move(written);
  co_return report;
}

Task<protocol::Usage> usage_of(Guest& guest) {
  const Json answer = co_await guest.call(protocol::usage_op, Json::object(), {});
  co_return attempt([&] { return answer.get<protocol::Usage>(); }).value();
}

FlatDiskBytes measure_disk(const File& disk, const protocol::Usage& usage) {
  struct stat status{};
  if (fstat(disk.descriptor(), &status) != 0) throw_system_failure("examine a guest's disk");
  const auto used = std::min<std::uint64_t>(usage.disk_bytes, status.st_size);
  return {used, (status.st_blocks * 512) - static_cast<std::int64_t>(used)};
}

Task<std::optional<std::int64_t>> trim_disk(Runtime runtime, Guest& guest, const File& disk) {
  const std::uint64_t disk_pages =
      co_await blocking(runtime.pool, [&] { return disk.size() / storage::page_bytes; });
  std::uint64_t from = 0;
  std::uint64_t freed_pages = 0;
  bool is_frozen = false;
  try {
    for (;;) {
      const Json answer = co_await guest.call(protocol::FreeBlocks{from});
      is_frozen = true;
      const std::optional<RangeList> list = ranges_in(answer, from, disk_pages);
      if (!list) break;
      co_await blocking(runtime.bulk, [&] {
        for (const storage::PageRange& free : list->ranges) {
          const std::uint64_t pages = pages_in(storage::data_ranges(disk, free));
          if (pages > 0) storage::zero_pages(disk, free);
          freed_pages += pages;
        }
      });
      if (!list->goes_on_from) break;
      from = *list->goes_on_from;
    }
    // Before the thaw, or what the guest deletes next would count as left over.
    const protocol::Usage usage = co_await usage_of(guest);
    const std::int64_t left =
        co_await blocking(runtime.pool, [&] { return measure_disk(disk, usage).excess_bytes; });
    // Scrubs 3 times as much, as deleted files' cache lies among other freed pages, like buffers.
    co_await guest.call(protocol::ThawDisk{3 * freed_pages * storage::page_bytes});
    co_return left;
  } catch (const std::exception& exception) {
    const bool is_refusal = !is_frozen && dynamic_cast<const Failure*>(&exception) != nullptr;
    if (is_refusal) co_return std::nullopt;
    guest.close();  // The next link thaws the filesystem.
    throw;
  }
}

}  // namespace airlock
