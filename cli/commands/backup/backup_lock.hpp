#pragma once

#include "cli/terminal/stop_signal.hpp"

/// A backup's folder has one writer at a time, and restores may read it meanwhile. The locks are
/// ranges of one file, which also marks the folder as a backup's before it has a manifest.
namespace airlock::cli {

/// Makes the folder if need be. Throws if it holds something else, or has a writer.
File lock_backup_for_writing(const Path& backup);

/// Blocks new restores, so that old blocks can be removed. False if a restore is under way.
[[nodiscard]] bool try_to_exclude_readers(const File& writers_lock);

/// Keeps the blocks from being removed. Empty for format 1, which has no lock. Throws Stopped.
std::optional<File> lock_backup_for_reading(const Path& backup, const StopSignal& stop);

}  // namespace airlock::cli
