#pragma once

#include "cli/backup/manifest.hpp"
#include "cli/stop_signal.hpp"

/// Copies between a data directory that stands still and a backup. If `stop` is raised, calls throw
/// Stopped.
namespace airlock::cli {

/// A folder to fill, for its owner alone. Unless it is kept, what was put there goes again.
class FreshFolder {
 public:
  /// Throws unless the folder is empty or can be made.
  explicit FreshFolder(Path path);
  FreshFolder(const FreshFolder&) = delete;
  FreshFolder& operator=(const FreshFolder&) = delete;
  ~FreshFolder();

  [[nodiscard]] const Path& path() const { return path_; }
  void keep() { kept_ = true; }

 private:
  Path path_;
  bool existed_;
  bool kept_ = false;
};

struct BackupSize {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;  ///< Without holes, and with linked files counted once.
};

BackupSize write_backup(const Path& data, const Path& backup, const BackupHeader& header,
                        const StopSignal& stop);

/// Checks every file as it copies it. No server accepts `data` before all are there.
BackupSize read_backup(const Path& backup, const Path& data, const StopSignal& stop);

}  // namespace airlock::cli
