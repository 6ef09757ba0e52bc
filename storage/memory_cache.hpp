#pragma once

#include <condition_variable>
#include <mutex>

#include "storage/image_record.hpp"

namespace airlock::storage {

/// The flat memory file that a VMM maps, and the list of the stored pages that it contains.
inline constexpr const char* memory_file = "memory";
inline constexpr const char* memory_list_file = "memory.refs";

/// Gives folders their flat memory files. Each is only a cache of the store: it is never synced,
/// never changed while it is mapped, and shared by the folders that need the same.
///
/// Any thread may call it, and calls wait for the disk.
class MemoryCache {
 public:
  /// Brings the folder's flat memory up to `record`, except for at most `tolerated` pages, which it
  /// returns for the caller to overlay. The folder must have no VMM process.
  PageRanges provide(const Path& folder, const ImageRecord& record, std::uint64_t tolerated);

  /// Offers the folder's flat memory for sharing, if it is valid. Returns its digest, or else 0.
  std::uint64_t offer(const Path& folder);
  void withdraw(const Path& folder);

 private:
  class DigestLock;

  bool borrow(std::uint64_t digest, const Path& folder);
  File take_for_writing(const Path& folder, const PageTable& memory);

  std::mutex mutex_;
  std::condition_variable digest_unlocked_;
  std::set<std::uint64_t> being_made_;
  std::set<std::pair<std::uint64_t, Path>> offers_;
  std::map<Path, std::uint64_t> offered_;
};

/// Returns the pages in which the folder's flat memory differs from `memory`; all if it has none.
PageRanges stale_memory_pages(const Path& folder, const PageTable& memory);

/// Links the flat memory of `from`, if it has one, into `to`, in place of any other.
void link_flat_memory(const Path& from, const Path& to);
void remove_flat_memory(const Path& folder);

}  // namespace airlock::storage
