#include "guest/agent/write_tracker.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include <cstdlib>

namespace airlock::guest {
namespace {

constexpr std::uint64_t sector_bytes = 512;

/// Returns the line's nth number, counting from 1 as the kernel's block/stat.rst does.
std::uint64_t nth_number(const std::string& line, int place) {
  const char* rest = line.c_str();
  std::uint64_t number = 0;
  for (char* end = nullptr; place > 0; --place, rest = end) number = std::strtoull(rest, &end, 10);
  return number;
}

// Swapping writes to the disk while every process is frozen.
bool may_swap() {
  struct sysinfo system{};
  return sysinfo(&system) < 0 || system.totalswap > 0;
}

}  // namespace

WriteTracker::WriteTracker(EventLoop& loop, const Descriptor& disk) {
  try {
    struct stat status{};
    check(fstat(disk.number(), &status), "find the disk's device");
    const std::string device = "/sys/dev/block/" + std::to_string(major(status.st_dev)) + ':' +
                               std::to_string(minor(status.st_dev));
    counters_ = open_file(device + "/stat", O_RDONLY);
    joins_discards_ = nth_number(read_file(device + "/queue/max_discard_segments"), 1) > 1;
    trace_.emplace(loop, status.st_dev, [this](TracedWrite write) { note(write); });
    verify_trace();
  } catch (const std::exception& error) {
    report(std::string("cannot track the disk's writes: ") + error.what());
  }
}

bool WriteTracker::knows(const std::string& epoch) const {
  if (epoch.empty() || !newest_.is_whole) return false;
  return epoch == newest_.name || (epoch == listed_.name && listed_.is_whole);
}

void WriteTracker::begin_epoch(const protocol::DiskWrites& request) {
  if (!trace_) return;
  if (!verify_trace()) newest_.is_whole = false;
  Epoch listed{.name = request.since, .is_whole = knows(request.since) && !may_swap()};
  if (listed.is_whole) {
    listed.written = newest_.written;
    if (request.since != newest_.name) listed.written.add(listed_.written);
  }
  listed_ = std::move(listed);
  if (request.next != newest_.name) newest_ = {.name = request.next, .is_whole = true};
}

protocol::BlockRanges WriteTracker::list(const protocol::DiskWrites& request) {
  if (!listed_.is_whole || request.since != listed_.name || request.next != newest_.name) return {};
  return listed_.written.list(request.from);
}

void WriteTracker::count_as_written(const protocol::BlockRanges& blocks) {
  for (const auto& [first, count] : blocks.ranges) newest_.written.add(first, first + count);
}

void WriteTracker::note(TracedWrite write) {
  constexpr std::uint64_t bytes_per_block = protocol::disk_block_bytes;
  const std::uint64_t start = write.sector * sector_bytes;
  newest_.written.add(start / bytes_per_block,
                      (start + write.bytes + bytes_per_block - 1) / bytes_per_block);
  sectors_traced_ += write.bytes / sector_bytes;
}

WriteTracker::Counters WriteTracker::read_counters() const {
  const std::string line = read_whole(counters_);
  return {.sectors_written = nth_number(line, 7),
          .sectors_discarded = nth_number(line, 14),
          .requests_in_flight = nth_number(line, 9)};
}

// The kernel traces a request just before it counts it, so the two agree only between requests.
bool WriteTracker::verify_trace() {
  const Counters now = read_counters();
  trace_->drain();
  if (now.requests_in_flight > 0 || read_counters() != now) return false;
  const std::uint64_t written = now.sectors_written - verified_.sectors_written;
  const std::uint64_t discarded = now.sectors_discarded - verified_.sectors_discarded;
  verified_ = now;
  // A request that discards several ranges is traced as if they were one.
  return std::exchange(sectors_traced_, 0) == written + discarded &&
         (discarded == 0 || !joins_discards_);
}

}  // namespace airlock::guest
