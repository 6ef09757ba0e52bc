#pragma once

#include <unordered_map>

#include "cli/commands/backup/manifest.hpp"
#include "cli/terminal/stop_signal.hpp"

namespace airlock::cli {

/// Reads a block without checking its digest. Empty if it is missing.
std::optional<std::string> read_block(const Path& backup, const BackupBlock& block,
                                      std::size_t length);

/// The blocks in a backup's folder, each under its SHA-256, while one backup replaces another.
/// Nothing that the earlier one needs is changed before remove_unused(), unless it is damaged.
///
/// A block's file is given a fixed date, which any later write changes. A block of the earlier
/// backup that has that date and its size is trusted, unless it is due to be read back.
class BlockStore {
 public:
  /// Whether a block with this first byte in its digest is due to be read back.
  using IsDue = std::function<bool(unsigned char)>;

  explicit BlockStore(Path backup) : backup_(std::move(backup)) {}

  /// Call it for each file of the earlier backup.
  void note_earlier(const BackupEntry& entry);
  /// Also call this if the earlier backup has format 1. It reads the file, so that its blocks can
  /// be reused in place.
  void index_whole_file(const std::string& path, const StopSignal& stop);

  void read_back(IsDue is_due) { is_due_ = std::move(is_due); }

  /// Keeps a block of the earlier backup for the new one, and says where it is now. False if it is
  /// damaged, and must be put again.
  [[nodiscard]] bool keep(BackupBlock& block, std::size_t length);
  /// Stores it for the new backup, unless it is there. It is not synced.
  BackupBlock put(std::uint64_t offset, std::string_view bytes);

  /// Call it once the new backup is complete.
  void remove_unused() const;
  /// Call it if the new backup has failed.
  void remove_new() const;

  [[nodiscard]] std::uint64_t bytes_written() const { return bytes_written_; }
  [[nodiscard]] std::uint64_t blocks_repaired() const { return blocks_repaired_; }

 private:
  enum class Health : std::uint8_t { unchecked, whole, damaged };
  struct Stored {
    std::optional<BlockPlace> within;
    Health health = Health::unchecked;
    bool is_earlier = false;
    bool is_used = false;
  };

  [[nodiscard]] bool is_whole(const BackupBlock& block, std::size_t length, bool may_trust) const;
  void write(const BackupBlock& block, std::string_view bytes, bool is_repair);
  void remove_block_files(bool Stored::* is_needed) const;
  void trim_whole_files() const;

  Path backup_;
  IsDue is_due_;
  std::unordered_map<std::string, Stored> blocks_;  ///< By digest.
  std::uint64_t bytes_written_ = 0;
  std::uint64_t blocks_repaired_ = 0;
};

}  // namespace airlock::cli
