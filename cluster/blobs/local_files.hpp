#pragma once

#include <mutex>

#include "cluster/blobs/file_parts.hpp"

namespace airlock::cluster {

/// The read-only files that this node has, so that each is hashed once and downloaded once. It
/// keeps a hard link to each under its digest. Any thread may call it, and calls wait for the disk.
class LocalFiles {
 public:
  explicit LocalFiles(Path folder) : folder_(std::move(folder)) {}

  /// Returns the remembered index, or else reads and hashes the file.
  FileIndex index_of(const Path& file);
  void remember(const Path& file, const FileIndex& index);
  /// Hard-links the file with that digest to `to`. False if this node does not have it.
  bool link_to(const std::string& digest, const Path& to);
  /// Removes the files that nothing else has linked to for ten minutes.
  void prune();

 private:
  Path folder_;
  std::mutex mutex_;
  std::map<std::string, FileIndex> indexes_;  ///< By inode, size and modification time.
};

}  // namespace airlock::cluster
