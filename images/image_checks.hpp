#pragma once

#include "images/catalog/layer_store.hpp"

/// Finds damage in the files that guests boot from.
namespace airlock {

/// Lies in the folder of a kernel, an initramfs or a stock root. It has the `sha256` and the
/// `bytes` of the main file, and in `others` the digests of the rest.
inline constexpr const char* part_record_file = "part.json";
inline constexpr const char* stock_root_file = "root.erofs";

/// These wait for the disk.
void write_part_record(const Path& main_file, Instant now);
/// Throws damaged_file() if that cannot be read, or if a file is not as it says. A file is read
/// only if it has been written since its last check, or if that was over a day ago.
Json read_part_record(const Path& main_file);

struct ImageReport {
  int files = 0;
  std::vector<Path> damaged;
};

/// Reads every layer and stock part in the folders `templates` and `images` of a data directory.
ImageReport check_images(const Path& templates, const Path& images);

/// Reads each layer once in a server's life, before its first use. For the I/O thread only.
class LayerChecks {
 public:
  LayerChecks(Runtime runtime, const LayerStore& store)
      : runtime_(std::move(runtime)), store_(store), reading_(runtime_.io, 1) {}

  /// Throws damaged_file().
  Task<void> require_intact(LayerStack layers);

 private:
  Runtime runtime_;
  const LayerStore& store_;
  Semaphore reading_;
  std::set<std::string> intact_;  ///< Digests.
};

}  // namespace airlock
