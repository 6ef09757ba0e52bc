#include "storage/sparse_file.hpp"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "events/log/disk_reserve.hpp"

namespace airlock::storage {
namespace {

constexpr std::chrono::milliseconds clock_tick_max{20};

off_t offset_of(std::uint64_t page) { return static_cast<off_t>(page * page_bytes); }

ChangeTime time_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

/// Calls fallocate. Returns false if the filesystem does not support the mode.
bool change_allocation(const File& file, int mode, PageRange range) {
  const int result = TEMP_FAILURE_RETRY(
      fallocate(file.descriptor(), mode, offset_of(range.first), offset_of(range.count)));
  if (result != 0 && errno != EOPNOTSUPP) throw_system_failure("write " + file.path().string());
  return result == 0;
}

}  // namespace

File make_draft(const Path& folder) {
  File draft(folder / (to_hex(random_bytes(8)) + ".new"), O_RDWR | O_CREAT | O_EXCL);
  std::filesystem::remove(draft.path());
  return draft;
}

void require_room(const File& beside, std::uint64_t bytes) {
  struct statvfs disk{};
  if (fstatvfs(beside.descriptor(), &disk) != 0) {
    throw_system_failure("examine " + beside.path().string());
  }
  if (disk.f_bavail * disk.f_frsize >= bytes + (disk_floor_mib << 20)) return;
  throw Failure(Errc::capacity_unavailable,
                "the host's disk has too little room for the guest's memory and disk");
}

PageRanges data_ranges(const File& file, PageRange within) {
  PageRanges ranges;
  for (std::uint64_t page = within.first; page < within.end();) {
    const off_t data = lseek(file.descriptor(), offset_of(page), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    if (data < 0) throw_system_failure("read " + file.path().string());
    const std::uint64_t first = data / page_bytes;
    if (first >= within.end()) break;
    // SEEK_HOLE scans the whole extent, so a short range is just taken as data to its end.
    const off_t hole = within.end() - first <= batch_pages
                           ? offset_of(within.end())
                           : lseek(file.descriptor(), data, SEEK_HOLE);
    if (hole < 0) throw_system_failure("read " + file.path().string());
    page = std::min(within.end(), (hole + page_bytes - 1) / page_bytes);
    append(ranges, {first, page - first});
  }
  return ranges;
}

// The range is unbounded so that the shortcut for short ranges above never applies.
PageRanges data_ranges(const File& file) { return data_ranges(file, {0, UINT64_MAX / page_bytes}); }

std::string_view read_pages(const File& file, PageRange range, std::string& buffer) {
  const std::size_t bytes = range.count * page_bytes;
  if (buffer.size() < bytes) buffer.resize(bytes);
  for (std::size_t filled = 0; filled < bytes;) {
    const ssize_t got =
        TEMP_FAILURE_RETRY(pread(file.descriptor(), &buffer[filled], bytes - filled,
                                 offset_of(range.first) + static_cast<off_t>(filled)));
    if (got < 0) throw_system_failure("read " + file.path().string());
    if (got == 0) throw Failure(Errc::operation_failed, file.path().string() + " ends too soon");
    filled += got;
  }
  return {buffer.data(), bytes};
}

bool is_zero(std::string_view page) {
  static constexpr std::array<char, page_bytes> zeroes{};
  return std::memcmp(page.data(), zeroes.data(), page_bytes) == 0;
}

void zero_pages(const File& file, PageRange range) {
  if (change_allocation(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range)) return;
  for_each_batch(data_ranges(file, range), [&](PageRange batch) {
    file.write_at(batch.first * page_bytes, std::string(batch.count * page_bytes, 0));
  });
}

void allocate_pages(const File& file, PageRange range) {
  change_allocation(file, FALLOC_FL_KEEP_SIZE, range);
}

bool reflink_file(const File& from, const File& to) {
  return ioctl(to.descriptor(), FICLONE, from.descriptor()) == 0;
}

bool reflink_pages(const File& from, PageRange range, const File& to, std::uint64_t first_there) {
  const file_clone_range request{.src_fd = from.descriptor(),
                                 .src_offset = range.first * page_bytes,
                                 .src_length = range.count * page_bytes,
                                 .dest_offset = first_there * page_bytes};
  return ioctl(to.descriptor(), FICLONERANGE, &request) == 0;
}

// Not so on ZFS, for example, which has larger blocks and turns zeroes into holes.
bool shows_written_pages(const Path& folder) {
  const File probe = make_draft(folder);
  probe.resize(1024 * page_bytes);
  probe.write_at(1 * page_bytes, std::string(page_bytes, 1));
  probe.write_at(3 * page_bytes, std::string(page_bytes, 0));
  probe.sync();
  return data_ranges(probe) == PageRanges{{1, 1}, {3, 1}};
}

ChangeTime change_time(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) {
    throw_system_failure("examine " + file.path().string());
  }
  return time_of(status.st_ctim);
}

std::optional<ChangeTime> settled_change_time(const File& file) {
  const ChangeTime changed = change_time(file);
  if (changed % std::chrono::milliseconds(1) == ChangeTime::zero()) return std::nullopt;
  for (;; std::this_thread::sleep_for(std::chrono::microseconds(500))) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (time_of(now) > changed) return changed;
    if (changed - time_of(now) > clock_tick_max) return std::nullopt;
  }
}

}  // namespace airlock::storage
