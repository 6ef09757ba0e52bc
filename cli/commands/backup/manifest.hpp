#pragma once

#include <functional>

#include "base/crypto.hpp"
#include "base/files.hpp"
#include "base/json.hpp"

/// The list of a backup's files, as JSON Lines. docs/internals/storage.md gives the format.
namespace airlock {

struct BackupHeader {
  std::string format = "airlock-backup";
  int version = 2;
  Instant created_at;
  std::uint64_t position = 0;
  std::uint64_t number = 0;  ///< How many backups this folder has had before.
  std::string data_dir;
  std::string data_dir_id;
};
BOOST_DESCRIBE_STRUCT(BackupHeader, (),
                      (format, version, created_at, position, number, data_dir, data_dir_id))

/// Where a block lies within a whole file that a backup of format 1 has left.
struct BlockPlace {
  std::string path;
  std::uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(BlockPlace, (), (path, offset))

struct BackupBlock {
  std::uint64_t offset = 0;
  std::string sha256;
  std::optional<BlockPlace> within;  ///< Empty: it is a file of its own.
};
BOOST_DESCRIBE_STRUCT(BackupBlock, (), (offset, sha256, within))

struct BackupEntry {
  std::string path;  ///< Within the data directory.
  unsigned mode = 0;
  std::uint64_t size = 0;
  std::optional<std::string> same_as;  ///< The earlier path that this one is a hard link to.
  std::optional<std::string> sha256;   ///< Only in format 1, which stores each file whole.
  /// While the file in the data directory has this one, it is unchanged.
  std::optional<std::string> fingerprint;
  std::uint64_t data_bytes = 0;     ///< In pages that are not all zeroes.
  std::vector<BackupBlock> blocks;  ///< Those that are not all zeroes. Each has a line of its own.
};
BOOST_DESCRIBE_STRUCT(BackupEntry, (), (path, mode, size, same_as, sha256, fingerprint, data_bytes))

}  // namespace airlock

namespace airlock::cli {

namespace backup_file {

inline constexpr const char* manifest = "manifest.jsonl";
inline constexpr const char* manifest_draft = "manifest.new";
inline constexpr const char* blocks = "blocks";
inline constexpr const char* whole_files = "files";
inline constexpr const char* lock = "airlock-backup.lock";

}  // namespace backup_file

inline constexpr std::size_t backup_block_bytes = std::size_t{256} * 1024;

/// Only a file's last block is shorter.
inline std::size_t length_of(const BackupBlock& block, const BackupEntry& entry) {
  return std::min<std::uint64_t>(backup_block_bytes, entry.size - block.offset);
}

struct BackupSize {
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;  ///< Without holes, and with linked files counted once.
};

/// Writes the draft of a manifest.
class BackupManifestWriter {
 public:
  BackupManifestWriter(const Path& backup, const BackupHeader& header);

  void add(const BackupEntry& entry);

  /// Ends the draft, durably, and returns its size.
  std::uint64_t finish();

 private:
  void add_line(const Json& line);
  void flush();

  File draft_;
  std::uint64_t size_ = 0;
  std::string unwritten_;
  Sha256 hash_;
};

/// Throws if the manifest is absent, newer or damaged, which it may learn only after the last
/// visit.
BackupHeader read_backup_manifest(const Path& backup,
                                  const std::function<void(BackupEntry)>& visit);

Failure damaged_backup(const std::string& why);

}  // namespace airlock::cli
