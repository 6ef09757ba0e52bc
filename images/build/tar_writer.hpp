#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/files.hpp"

/// Writes tar files. Names are bytes. Calls wait for the disk, and throw Failure.
namespace airlock {

using TarEntry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

TarEntry new_tar_entry(unsigned type, unsigned permissions);

class TarWriter {
 public:
  explicit TarWriter(const Path& file);
  void begin(const TarEntry& entry, const std::string& name);
  void write(std::string_view content);
  void finish();

 private:
  [[noreturn]] void fail() const;
  File file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

/// Writes to `target` an archive of one file, with the content of `source`.
void wrap_file(const Path& source, const std::string& name, const Path& target);

}  // namespace airlock
