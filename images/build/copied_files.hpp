#pragma once

#include "base/files.hpp"

/// Archives of the files that a build step puts into a sandbox. Calls wait for the disk.
namespace airlock {

struct CopiedFiles {
  std::string digest;        ///< Leaves out file times, so that a fresh checkout hits the cache.
  bool is_one_file = false;  ///< If so, the destination may name the file, not a folder.
};

/// Writes the entries of the archive `context` that match `patterns` to the archive `target`, named
/// as they will be below the destination: a file by its base name, and a folder's entries relative
/// to the folder. Throws if a pattern matches nothing.
CopiedFiles select_files(const Path& context, const std::vector<std::string>& patterns,
                         bool unpacks_archives, const Path& target);

/// Writes to `target` an archive of one file, with the content of `source`.
CopiedFiles wrap_file(const Path& source, const std::string& name, const Path& target);

}  // namespace airlock
