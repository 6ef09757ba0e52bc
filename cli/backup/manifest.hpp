#pragma once

#include <functional>

#include "events/support/crypto.hpp"
#include "events/support/files.hpp"
#include "events/support/json.hpp"

/// The list of a backup's files, as JSON Lines. docs/backup.md gives the format.
namespace airlock {

struct BackupHeader {
  std::string format = "airlock-backup";
  int version = 1;
  Instant created_at;
  std::uint64_t position = 0;
};
BOOST_DESCRIBE_STRUCT(BackupHeader, (), (format, version, created_at, position))

struct BackupEntry {
  std::string path;  ///< Within the data directory.
  unsigned mode = 0;
  std::uint64_t size = 0;
  std::string sha256;
  std::optional<std::string> same_as;  ///< The earlier path that this one is a hard link to.
};
BOOST_DESCRIBE_STRUCT(BackupEntry, (), (path, mode, size, sha256, same_as))

}  // namespace airlock

namespace airlock::cli {

class BackupManifestWriter {
 public:
  BackupManifestWriter(const Path& backup, const BackupHeader& header);

  void add(const BackupEntry& entry) { add_line(entry); }

  /// Makes the backup count as complete. All of its files must be durable.
  void publish();

 private:
  void add_line(const Json& line);

  File draft_;
  std::uint64_t size_ = 0;
  Sha256 hash_;
};

/// Throws if the manifest is absent, newer or damaged, which it may learn only after the last
/// visit.
BackupHeader read_backup_manifest(const Path& backup,
                                  const std::function<void(const BackupEntry&)>& visit);

Failure damaged_backup(const std::string& why);

}  // namespace airlock::cli
