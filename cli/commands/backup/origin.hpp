#pragma once

#include "cli/commands/backup/manifest.hpp"
#include "events/log/data_directory.hpp"

/// Which data directory a backup is of. The key cannot tell, since a cluster's nodes share it, and
/// so do restored copies.
namespace airlock::cli {

/// The data directory's id, which is made on first use and is not backed up.
std::string data_directory_id(const DataDirectory& data);

/// Throws unless the backup, which has that header, is of this data directory.
void require_backup_of(const DataDirectory& data, const Path& backup, const BackupHeader& header);

/// A directory that was restored to the path of its original takes over that one's backups.
void inherit_data_directory_id(const DataDirectory& restored, const BackupHeader& header);

}  // namespace airlock::cli
