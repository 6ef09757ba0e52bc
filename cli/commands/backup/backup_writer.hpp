#pragma once

#include "cli/commands/backup/backup_lock.hpp"
#include "cli/commands/backup/block_store.hpp"

struct statx;

namespace airlock::cli {

struct BackupWork {
  BackupSize size;
  std::uint64_t bytes_read = 0;  ///< From the data directory.
  std::uint64_t bytes_copied = 0;
  std::uint64_t blocks_repaired = 0;
};

/// Writes one backup into a folder, in place of the one that it may hold. Unless the new one is
/// completed, the folder is left with what it had. If `stop` is raised, calls throw Stopped.
class BackupWriter {
 public:
  /// Throws if the folder holds something else or a damaged manifest, or is being written to.
  /// If it `verifies`, it reads back all blocks that it keeps, and otherwise a share of them.
  BackupWriter(Path backup, bool verifies, const StopSignal& stop);
  BackupWriter(const BackupWriter&) = delete;
  BackupWriter& operator=(const BackupWriter&) = delete;
  ~BackupWriter();

  [[nodiscard]] const std::optional<BackupHeader>& earlier() const { return earlier_; }

  /// Call it once. `data` is a data directory that stands still.
  BackupWork write(const Path& data, const BackupHeader& header);

 private:
  BackupEntry store_file(const Path& file, const struct statx& status);
  bool keep_blocks(BackupEntry& entry);
  void remove_what_was_replaced() const;

  Path backup_;
  bool verifies_;
  const StopSignal& stop_;
  bool existed_;
  File lock_;
  BlockStore blocks_;
  std::optional<BackupHeader> earlier_;
  std::unordered_map<std::string, BackupEntry> earlier_files_;  ///< By fingerprint.
  std::vector<std::string> earlier_whole_files_;
  BackupWork work_;
  bool is_complete_ = false;
};

}  // namespace airlock::cli
