#pragma once

#include <set>
#include "base/clock.hpp"
#include "cluster/blobs/file_parts.hpp"
#include "cluster/blobs/folder_store.hpp"
#include "cluster/clients/object_store.hpp"

namespace airlock::cluster {

/// Moves files to and from the object store, as `<object>/index` and `<object>/<part's number>`.
class FileTransfers {
 public:
  FileTransfers(const Runtime& runtime, ObjectStore& objects);

  /// Leaves out the parts in `sent`, and adds each to it once that is stored.
  Task<void> upload(Path path, FileIndex index, std::string object, std::set<std::size_t>& sent);
  /// Downloads to `path`, durably. Throws `failed_precondition` for a missing or damaged object.
  Task<FileIndex> download(StoredFile stored, Path path);
  Task<void> remove(std::string object);

 private:
  Task<std::string> get_checked(std::string name, std::string sha256_expected);

  Runtime runtime_;
  ObjectStore& objects_;
  Semaphore parts_;  ///< Bounds the memory of all transfers, and is shared fairly among files.
};

}  // namespace airlock::cluster
