#pragma once

#include "images/catalog/layer_store.hpp"

/// Finds damage in the files that guests boot from.
namespace airlock {

/// The record in the folder of a part: a kernel, an initramfs or a stock root. It has the `sha256`
/// and the `bytes` of the main file, and in `others` the digests of the other files.
inline constexpr const char* part_record_file = "part.json";
inline constexpr const char* stock_root_file = "root.erofs";

/// Hashes a part's files and writes its record. This and the functions below wait for the disk.
void write_part_record(const Path& main_file, Instant now);
/// Returns the part's record. Throws damaged_file() if it is unreadable or a file does not match. A
/// file is hashed only if written since its last check, or if that was over a day ago.
Json read_part_record(const Path& main_file);

struct ImageReport {
  int files = 0;
  std::vector<Path> damaged;
};

/// Reads every layer and stock part in the folders `templates` and `images` of a data directory.
ImageReport check_images(const Path& templates, const Path& images);

/// Verifies each layer's digest once per server run, before its first use. For the I/O thread.
class LayerChecks {
 public:
  LayerChecks(Runtime runtime, const LayerStore& store)
      : runtime_(std::move(runtime)), store_(store), reading_(runtime_.io, 1) {}

  /// Throws damaged_file() if a layer does not match its digest.
  Task<void> require_intact(LayerStack layers);

 private:
  Runtime runtime_;
  const LayerStore& store_;
  Semaphore reading_;
  std::set<std::string> intact_;  ///< Digests.
};

}  // namespace airlock
