#pragma once

#include "base/files.hpp"

/// Archives of the files that a build step puts into a sandbox. Calls wait for the disk.
namespace airlock {

struct CopiedFiles {
  std::string digest;        ///< Of all but their times, so that a fresh checkout hits the cache.
  bool is_one_file = false;  ///< Then the destination may be its new name.
};

/// Writes to `target` what `patterns` match in the archive `context`, named as it will be below the
/// destination: a file by its last name, and a folder by its content. Throws if one matches
/// nothing.
CopiedFiles select_files(const Path& context, const std::vector<std::string>& patterns,
                         bool unpacks_archives, const Path& target);

/// Writes to `target` an archive of one file, with the content of `source`.
CopiedFiles wrap_file(const Path& source, const std::string& name, const Path& target);

}  // namespace airlock
