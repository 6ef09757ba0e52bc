#pragma once

#include <condition_variable>
#include <mutex>

#include "storage/image_record.hpp"

namespace airlock::storage {

/// The flat file that a VMM maps, and the list of the stored pages that it has.
inline constexpr const char* memory_file = "memory";
inline constexpr const char* memory_list_file = "memory.refs";

/// Gives folders their flat memory files. Each is only a cache of the store: it is never synced,
/// never changed while it is mapped, and shared by the folders that need the same.
///
/// Any thread may call it, and calls wait for the disk.
class MemoryCache {
 public:
  /// Returns the pages in which the folder's file then differs from the record's memory, which are
  /// at most `tolerated`. The folder must have no process.
  PageRanges provide(const Path& folder, const ImageRecord& record, std::uint64_t tolerated);

  /// Lets other folders share this one's file, if it has a sound one. Returns its digest, or 0.
  std::uint64_t offer(const Path& folder);
  void withdraw(const Path& folder);

 private:
  class Turn;

  bool borrow(std::uint64_t digest, const Path& folder);
  File take_for_writing(const Path& folder, const PageTable& memory);

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::set<std::uint64_t> being_made_;
  std::set<std::pair<std::uint64_t, Path>> offers_;
  std::map<Path, std::uint64_t> offered_;
};

/// Where the folder's flat memory differs from the table. It is all pages if there is none.
PageRanges stale_memory_pages(const Path& folder, const PageTable& memory);

/// Links the flat memory of `from`, if it has one, into `to`, in place of any other.
void link_flat_memory(const Path& from, const Path& to);
void remove_flat_memory(const Path& folder);

}  // namespace airlock::storage
