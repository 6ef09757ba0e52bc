#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <functional>
#include <memory>

#include "base/files.hpp"

/// Tar files, through libarchive. Names are bytes. Calls wait for the disk, and throw Failure.
namespace airlock {

using TarEntry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

TarEntry new_tar_entry(unsigned type, unsigned permissions);

/// Copies the type, mode, numeric owners, time, size, device and link target of `source`, and those
/// extended attributes that a layer may have. The name is not copied.
TarEntry copy_tar_entry(archive_entry* source);

/// Returns the name relative, with no empty or `.` part. Throws if it has `..` or is too long.
std::string clean_tar_name(const char* name);

/// Reads a tar archive, plain or compressed with gzip, zstd, xz or bzip2.
class TarReader {
 public:
  explicit TarReader(const Path& file);
  /// Returns the next entry, which is valid until the next call, or null at the end.
  archive_entry* next();
  void read_content(const std::function<void(std::string_view)>& take);

 private:
  [[noreturn]] void fail() const;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
};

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

}  // namespace airlock
