#include "storage/memory_cache.hpp"

#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include "storage/flat_file.hpp"

namespace airlock::storage {
namespace {

constexpr const char* memory_draft_file = "memory.new";

struct ListHeader {
  std::uint64_t digest;    ///< Of the table.
  std::uint64_t checksum;  ///< Of the leaves that follow.
};

struct ListedLeaf {
  std::uint64_t number;
  PageId id;
  Leaf pages;
};

// The modification time that marks a flat memory as having `digest`, under all its hard links. A
// write removes the mark, and so does a reboot, which may have lost unsynced pages.
timespec mtime_for_digest(std::uint64_t digest) {
  static const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return {.tv_sec = static_cast<time_t>(checksum_of(boot + std::to_string(digest)) >> 34)};
}

/// Returns the list's header, or nullopt unless the flat memory is known to match the list.
std::optional<ListHeader> trusted_header(const Path& folder) {
  const std::optional<File> list = File::open_if_present(folder / memory_list_file, O_RDONLY);
  ListHeader header{};
  struct stat status{};
  if (!list || stat((folder / memory_file).c_str(), &status) != 0) return std::nullopt;
  list->read_at(0, sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
  if (status.st_mtim.tv_sec != mtime_for_digest(header.digest).tv_sec) return std::nullopt;
  return header;
}

std::optional<std::vector<ListedLeaf>> trusted_list(const Path& folder) {
  const std::optional<ListHeader> header = trusted_header(folder);
  if (!header) return std::nullopt;
  const File list(folder / memory_list_file, O_RDONLY);
  const std::string bytes = list.read_at(sizeof(ListHeader), list.size());
  if (checksum_of(bytes) != header->checksum) return std::nullopt;
  std::vector<ListedLeaf> leaves(bytes.size() / sizeof(ListedLeaf));
  bytes.copy(reinterpret_cast<char*>(leaves.data()), leaves.size() * sizeof(ListedLeaf));
  return leaves;
}

void write_leaf_list(const Path& folder, const PageTable& memory) {
  PackReader packs(folder);
  std::vector<ListedLeaf> leaves;
  leaves.reserve(memory.leaves.size());
  for (const auto& [number, id] : memory.leaves) {
    leaves.push_back({number, id, read_leaf(packs, id)});
  }
  const std::string_view body = bytes_of<ListedLeaf>(leaves);
  const ListHeader header{memory.digest(), checksum_of(body)};
  std::filesystem::remove(folder / memory_list_file);
  const File list(folder / memory_list_file, O_WRONLY | O_CREAT | O_EXCL);
  list.write_at(0, bytes_of<ListHeader>({&header, 1}));
  list.write_at(sizeof header, body);
  // This fails for another user's file, whose content must then be compared on every use.
  const std::array times{timespec{.tv_nsec = UTIME_OMIT}, mtime_for_digest(header.digest)};
  utimensat(AT_FDCWD, (folder / memory_file).c_str(), times.data(), 0);
}

PageRanges compare_lists(const std::vector<ListedLeaf>& listed, const Path& folder,
                         const PageTable& memory) {
  PackReader packs(folder);
  PageRanges stale;
  auto next = listed.begin();
  const ListedLeaf zeroes{};
  for (std::uint64_t number = 0; number * leaf_pages < memory.pages; ++number) {
    const ListedLeaf& has = next != listed.end() && next->number == number ? *next++ : zeroes;
    if (has.id == memory.leaf_id(number)) continue;
    const Leaf wanted = read_leaf(packs, memory.leaf_id(number));
    for (std::uint64_t place = 0; place < leaf_pages; ++place) {
      if (has.pages[place] != wanted[place]) append(stale, {number * leaf_pages + place, 1});
    }
  }
  return stale;
}

// Tries a write lease, which Linux grants only if nobody else has the file open or mapped.
bool is_open_elsewhere(const File& file) {
  fcntl(file.descriptor(), F_SETSIG, SIGURG);  // Harmless, unlike the SIGIO that ends a lease.
  if (fcntl(file.descriptor(), F_SETLEASE, F_WRLCK) != 0) return true;
  fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
  return false;
}

bool has_size_of(const Path& file, const PageTable& memory) {
  std::error_code absent;
  return file_size(file, absent) == memory.pages * page_bytes;
}

}  // namespace

/// A lock on one digest: while one folder builds that file, others wait, and then share it.
class MemoryCache::DigestLock {
 public:
  DigestLock(MemoryCache& cache, std::uint64_t digest) : cache_(cache), digest_(digest) {
    std::unique_lock lock(cache.mutex_);
    cache.digest_unlocked_.wait(lock, [&] { return cache.being_made_.insert(digest).second; });
  }
  DigestLock(const DigestLock&) = delete;
  DigestLock& operator=(const DigestLock&) = delete;
  ~DigestLock() {
    const std::lock_guard lock(cache_.mutex_);
    cache_.being_made_.erase(digest_);
    cache_.digest_unlocked_.notify_all();
  }

 private:
  MemoryCache& cache_;
  std::uint64_t digest_;
};

PageRanges stale_memory_pages(const Path& folder, const PageTable& memory) {
  if (memory.pages != 0 && !has_size_of(folder / memory_file, memory)) return {{0, memory.pages}};
  if (const auto listed = memory.pages != 0 ? trusted_list(folder) : std::nullopt) {
    return compare_lists(*listed, folder, memory);
  }
  const std::optional<File> flat = File::open_if_present(folder / memory_file, O_RDONLY);
  return flat ? differing_pages(*flat, folder, memory) : PageRanges{};
}

void remove_flat_memory(const Path& folder) {
  for (const char* name : {memory_list_file, memory_file, memory_draft_file}) {
    std::filesystem::remove(folder / name);
  }
}

void link_flat_memory(const Path& from, const Path& to) {
  remove_flat_memory(to);
  if (!link_if_present(from / memory_file, to / memory_file)) return;
  link_if_present(from / memory_list_file, to / memory_list_file);
}

std::uint64_t MemoryCache::offer(const Path& folder) {
  const std::optional<ListHeader> header = trusted_header(folder);
  withdraw(folder);
  if (!header) return 0;
  const std::lock_guard lock(mutex_);
  offers_.emplace(header->digest, folder);
  return offered_[folder] = header->digest;
}

void MemoryCache::withdraw(const Path& folder) {
  const std::lock_guard lock(mutex_);
  if (const auto offered = offered_.extract(folder)) offers_.erase({offered.mapped(), folder});
}

bool MemoryCache::borrow(std::uint64_t digest, const Path& folder) {
  const std::lock_guard lock(mutex_);
  const auto is_sound = [digest](const Path& holder) {
    const std::optional<ListHeader> header = trusted_header(holder);
    return header && header->digest == digest;
  };
  for (auto offer = offers_.lower_bound({digest, ""});
       offer != offers_.end() && offer->first == digest; ++offer) {
    if (offer->second == folder || !is_sound(offer->second)) continue;
    link_flat_memory(offer->second, folder);
    if (is_sound(folder)) return true;
  }
  return false;
}

// Returns memory.new for writing. It starts as the old flat memory, if that has the right size.
File MemoryCache::take_for_writing(const Path& folder, const PageTable& memory) {
  const Path flat = folder / memory_file;
  const Path draft = folder / memory_draft_file;
  if (!has_size_of(flat, memory)) {
    remove_flat_memory(folder);
    File empty(draft, O_RDWR | O_CREAT | O_EXCL);
    empty.resize(memory.pages * page_bytes);
    return empty;
  }
  std::filesystem::remove(draft);
  {
    const std::lock_guard lock(mutex_);  // Keeps borrow() from linking it after the count.
    const File present(flat, O_RDONLY);
    if (hard_link_count(flat) == 1 && !is_open_elsewhere(present)) {
      rename(flat, draft);
      permissions(draft, std::filesystem::perms(0644));
      return {draft, O_RDWR};
    }
  }
  File copy(draft, O_RDWR | O_CREAT | O_EXCL);
  const File shared(flat, O_RDONLY);
  if (reflink_file(shared, copy)) return copy;
  copy.resize(shared.size());
  std::string buffer;
  const PageRanges data = data_ranges(shared);
  require_room(copy, pages_in(data) * page_bytes);
  for_each_batch(data, [&](PageRange batch) {
    copy.write_at(batch.first * page_bytes, read_pages(shared, batch, buffer));
  });
  return copy;
}

PageRanges MemoryCache::provide(const Path& folder, const ImageRecord& record,
                                std::uint64_t tolerated) {
  const PageTable& memory = record.memory;
  const std::uint64_t digest = memory.digest();
  if (offer(folder) == digest) return {};
  const DigestLock building(*this, digest);
  if (borrow(digest, folder) && offer(folder) == digest) return {};
  if (!exists(folder / memory_file) && borrow(record.mapped_memory, folder)) offer(folder);

  PageRanges stale = stale_memory_pages(folder, memory);
  if (!stale.empty()) {
    if (pages_in(stale) <= tolerated && has_size_of(folder / memory_file, memory)) return stale;
    Result<Done> outcome = attempt([&] {
      restore_pages(take_for_writing(folder, memory), folder, memory, stale);
      // Readable by every VM's user, since sandboxes share it. Only a jail that binds it sees it.
      permissions(folder / memory_draft_file, std::filesystem::perms(0444));
      rename(folder / memory_draft_file, folder / memory_file);
      return Done{};
    });
    std::filesystem::remove(folder / memory_draft_file);
    outcome.value();
  }
  write_leaf_list(folder, memory);
  offer(folder);
  return {};
}

}  // namespace airlock::storage
