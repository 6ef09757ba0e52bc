#pragma once

#include <mutex>

#include "cluster/blobs/file_parts.hpp"

namespace airlock::cluster {

/// The read-only files that this node has, so that each is hashed once and downloaded once. It
/// keeps a hard link to each under its digest. Any thread may call it, and calls wait for the disk.
class LocalFiles {
 public:
  explicit LocalFiles(Path folder) : folder_(std::move(folder)) {}

  /// Reads the file, unless it is known.
  FileIndex index_of(const Path& file);
  void remember(const Path& file, const FileIndex& index);
  /// False if this node does not have it.
  bool link_to(const std::string& digest, const Path& to);
  /// Removes the files that have had no other name for a while.
  void prune();

 private:
  Path folder_;
  std::mutex mutex_;
  std::map<std::string, FileIndex> indexes_;  ///< By what tells a file from every other.
};

}  // namespace airlock::cluster
