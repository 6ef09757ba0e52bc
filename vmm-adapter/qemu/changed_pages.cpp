#include "vmm-adapter/qemu/changed_pages.hpp"

#include <sys/stat.h>

#include <bit>
#include <cstring>
#include <sstream>

#include "vmm-adapter/jail/private_memory.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::size_t host_page_bytes = 4096;
constexpr std::size_t run_pages_max = 256;
constexpr std::size_t pages_per_survey = 4096;
constexpr std::uint64_t copied_changes_bytes_max = 8 * 1024 * 1024;

using RunHeader = std::array<char, sizeof(jail::ChangedRun)>;

/// A line of /proc/PID/maps reads `start-end rw-p offset device inode path`.
std::optional<std::uint64_t> address_of_private_mapping(const std::string& maps, const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) return std::nullopt;
  std::istringstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    char dash = 0;
    std::string rights;
    std::string device;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> rights >> offset >> device >>
        std::dec >> inode;
    if (inode == status.st_ino && rights == "rw-p" && offset == 0 && end - start == file.size()) {
      return start;
    }
  }
  return std::nullopt;
}

/// From an entry of /proc/PID/pagemap: whether the process has a copy of its own.
bool is_own_page(std::string_view entries, std::size_t page) {
  constexpr std::uint64_t present = 1ULL << 63;
  constexpr std::uint64_t swapped = 1ULL << 62;
  constexpr std::uint64_t of_file = 1ULL << 61;
  std::uint64_t entry = 0;
  std::memcpy(&entry, &entries[page * sizeof entry], sizeof entry);
  return (entry & swapped) != 0 || (entry & (present | of_file)) == present;
}

// A process that has ended reads as empty.
std::string read_all_of(const File& file, std::uint64_t offset, std::size_t count) {
  std::string bytes = file.read_at(offset, count);
  if (bytes.size() == count) return bytes;
  throw Failure(Errc::operation_failed, file.path().string() + " ends too soon");
}

/// Appends a run for each stretch of pages in which `now` differs from `before`.
void append_differences(std::string& runs, std::uint64_t offset, std::string_view now,
                        std::string_view before) {
  std::size_t start = 0;
  for (std::size_t at = 0; at <= now.size(); at += host_page_bytes) {
    if (now.substr(at, host_page_bytes) != before.substr(at, host_page_bytes)) continue;
    if (at > start) {
      const auto header = std::bit_cast<RunHeader>(jail::ChangedRun{offset + start, at - start});
      runs.append(header.data(), header.size()).append(now.substr(start, at - start));
    }
    start = at + host_page_bytes;
  }
}

}  // namespace

std::optional<ChangedPages> ChangedPages::of(const Process& vmm, const Path& folder) try {
  const Path about = Path("/proc") / std::to_string(vmm.pid());
  File base(folder / machine_file::memory, O_RDONLY);
  const std::optional<std::uint64_t> address =
      address_of_private_mapping(read_file(about / "maps").value_or(""), base);
  if (!address) return std::nullopt;
  ChangedPages pages(std::move(base), File(about / "pagemap", O_RDONLY),
                     File(about / "mem", O_RDONLY), *address);
  // Otherwise the pid may have been another's.
  if (vmm.has_ended()) return std::nullopt;
  return pages;
} catch (const Failure&) {
  return std::nullopt;
}

void ChangedPages::write_to(const Path& path) const {
  constexpr std::size_t entry_bytes = sizeof(std::uint64_t);
  const File changes(path, O_WRONLY | O_CREAT | O_TRUNC);
  const std::uint64_t pages = base_.size() / host_page_bytes;
  std::uint64_t written = 0;
  std::string runs;
  const auto flush = [&] {
    changes.write_at(written, runs);
    written += runs.size();
    runs.clear();
  };
  for (std::uint64_t first = 0; first < pages; first += pages_per_survey) {
    const std::size_t count = std::min(pages_per_survey, pages - first);
    const std::string entries = read_all_of(
        page_map_, (address_ / host_page_bytes + first) * entry_bytes, count * entry_bytes);
    for (std::size_t page = 0; page < count;) {
      const std::size_t limit = std::min(count, page + run_pages_max);
      std::size_t end = page;
      while (end < limit && is_own_page(entries, end)) ++end;
      const std::uint64_t offset = (first + page) * host_page_bytes;
      const std::size_t length = (end - page) * host_page_bytes;
      append_differences(runs, offset, read_all_of(address_space_, address_ + offset, length),
                         read_all_of(base_, offset, length));
      if (runs.size() >= run_pages_max * host_page_bytes) flush();
      page = std::max(end, page + 1);
    }
  }
  flush();
}

bool has_many_changes(const Path& folder) {
  const std::optional<File> changes =
      File::open_if_present(folder / machine_file::changes, O_RDONLY);
  return changes && changes->size() > copied_changes_bytes_max;
}

File open_changes(const Path& folder) {
  std::optional<File> changes = File::open_if_present(folder / machine_file::changes, O_RDONLY);
  return changes ? std::move(*changes) : File("/dev/null", O_RDONLY);
}

void merge_changes(const Path& folder) {
  const Path draft = folder / "memory.new";
  std::filesystem::remove(draft);
  copy_sparse_file(folder / machine_file::memory, draft);
  const File merged(draft, O_WRONLY);
  const File changes(folder / machine_file::changes, O_RDONLY);
  for (std::uint64_t at = 0; at < changes.size();) {
    jail::ChangedRun run{};
    std::memcpy(&run, read_all_of(changes, at, sizeof run).data(), sizeof run);
    merged.write_at(run.offset, read_all_of(changes, at + sizeof run, run.length));
    at += sizeof run + run.length;
  }
  std::filesystem::rename(draft, folder / machine_file::memory);
  std::filesystem::remove(folder / machine_file::changes);
}

}  // namespace airlock
