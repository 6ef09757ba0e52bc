#pragma once

#include <set>

#include "base/clock.hpp"
#include "base/files.hpp"

namespace airlock {

/// $XDG_CACHE_HOME/airlock, or its usual default.
Path default_cache_folder();

/// Built images by name. A name stands for its content, so an entry never changes.
///
/// Each is used from the data directory, and shared with other servers through the cache by hard
/// links where possible. The cache may be cleared at any time. If both folders are the same,
/// nothing is shared. Entries that came with the program are in `bundled`, which is only read.
class ImageCache {
 public:
  /// Fills the empty folder that it is given. While any copy of `lock` is open, nobody else builds
  /// the entry, so a builder hands it to the processes that it starts.
  using Builder = std::function<Task<void>(Path folder, int lock)>;

  ImageCache(Runtime runtime, Path local, Path shared, std::optional<Path> bundled = std::nullopt)
      : runtime_(std::move(runtime)),
        local_(std::move(local)),
        shared_(std::move(shared)),
        bundled_(std::move(bundled)) {}

  /// The entry's folder in the data directory. Of many callers in many processes, one builds it.
  Task<Path> ensure(std::string name, Builder build);

  /// Whether ensure() would need to build nothing.
  Task<bool> has(std::string name);

  /// The entry that supersede() has put in the place of `name`, or else `name`. A data directory
  /// that has neither follows the cache.
  Task<std::string> current_for(std::string name);
  Task<void> supersede(std::string name, std::string successor);
  /// The file in which that is recorded, for prune() to keep.
  static std::string successor_record(const std::string& name) { return name + ".successor"; }

  /// Removes from the data directory each entry that has not been asked for since the start, unless
  /// its name begins with one of `kept_prefixes`.
  Task<void> prune(std::vector<std::string> kept_prefixes);

  /// Removes an entry that this server does not use, also from the cache. Others keep their links.
  Task<void> evict(std::string name);
  /// Does so with each that has one of `marks` in its name.
  Task<void> evict_marked(std::vector<std::string> marks);

 private:
  Task<File> lock(std::string name);
  [[nodiscard]] std::vector<Path> folders() const {
    return {local_, shared_, bundled_.value_or(shared_)};
  }

  Runtime runtime_;
  Path local_;
  Path shared_;
  std::optional<Path> bundled_;
  std::set<std::string> asked_for_;
};

}  // namespace airlock
