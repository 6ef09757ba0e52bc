#pragma once

#include <string>

namespace airlock::cli {

struct BackupOptions {
  std::string data_dir;
  std::string backup;
  bool verifies = false;
};

/// Both return the exit status, or throw. Neither leaves anything behind unless it succeeds.
int back_up(const BackupOptions& options);
int restore_backup(const BackupOptions& options);

}  // namespace airlock::cli
