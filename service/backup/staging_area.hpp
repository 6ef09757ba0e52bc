#pragma once

#include "events/log/data_directory.hpp"

namespace airlock {

/// A folder in the data directory where a backup's files wait, mostly as hard links, until they
/// have been copied out. It lasts as long as its holder does. Calls wait for the disk.
class StagingArea {
 public:
  explicit StagingArea(const DataDirectory& data);
  StagingArea(const StagingArea&) = delete;
  StagingArea& operator=(const StagingArea&) = delete;
  ~StagingArea();

  [[nodiscard]] std::string name() const { return lock_.path().filename(); }

  /// Where the area called `name` has its copy of the data directory. Throws if there is no such
  /// area.
  static DataDirectory copy_in(const DataDirectory& data, const std::string& name);

  /// Removes the areas whose holders have gone, and returns whether any other is left.
  static bool remove_abandoned(const DataDirectory& data);

 private:
  File lock_;
};

}  // namespace airlock
