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
  /// Builds an entry in the empty `folder`. Nobody else builds it while any copy of the descriptor
  /// `lock` is open, so a builder passes that on to the processes that it starts.
  using Builder = std::function<Task<void>(Path folder, int lock)>;

  ImageCache(Runtime runtime, Path local, Path shared, std::optional<Path> bundled = std::nullopt)
      : runtime_(std::move(runtime)),
        local_(std::move(local)),
        shared_(std::move(shared)),
        bundled_(std::move(bundled)) {}

  /// Returns the entry's folder, building it if need be. Only one caller on the host builds it.
  Task<Path> ensure(std::string name, Builder build);

  /// Whether ensure() would need to build nothing.
  Task<bool> has(std::string name);

  /// Returns the entry that supersede() has put in the place of `name`, or else `name`. If the data
  /// directory has neither, the shared cache decides.
  Task<std::string> current_for(std::string name);
  Task<void> supersede(std::string name, std::string successor);
  /// The name of the file in which supersede() records the successor, for prune() to keep.
  static std::string successor_record(const std::string& name) { return name + ".successor"; }

  /// Removes from the data directory each entry that has not been asked for since the start, unless
  /// its name begins with one of `kept_prefixes`.
  Task<void> prune(std::vector<std::string> kept_prefixes);

  /// Removes an unused entry, also from the shared cache. Other servers keep their hard links.
  Task<void> evict(std::string name);
  /// Evicts every entry that has one of `marks` in its name.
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
