#pragma once

#include "cli/commands/backup/manifest.hpp"
#include "cli/terminal/stop_signal.hpp"

namespace airlock::cli {

/// A folder to fill, which only its owner can read. Unless it is kept, the destructor removes what
/// was put there.
class FreshFolder {
 public:
  /// Throws unless the folder is empty or can be made.
  explicit FreshFolder(Path path);
  FreshFolder(const FreshFolder&) = delete;
  FreshFolder& operator=(const FreshFolder&) = delete;
  ~FreshFolder();

  void keep() { kept_ = true; }

 private:
  Path path_;
  bool existed_;
  bool kept_ = false;
};

/// Copies a backup of any format into the folder `data`, and checks every file as it does. No
/// server accepts `data` before all are there. Throws Stopped if `stop` is raised.
BackupSize read_backup(const Path& backup, const Path& data, const StopSignal& stop);

}  // namespace airlock::cli
