#pragma once

#include "events/log/data_directory.hpp"
#include "events/log/rocks_store.hpp"

/// Opens a data directory's log only if it has all that it ever acknowledged. RocksDB cannot tell a
/// file that was cut short from a write that a crash tore, so the last position is also noted in a
/// file outside the log. Calls wait for the disk.
namespace airlock {

/// The log has stored at least this many events. 0 if that is not known.
std::uint64_t acknowledged_position(const DataDirectory& data);

/// 0 for a store that holds no log.
std::uint64_t last_position_in(const KeyLookup& store);

/// Throws, naming the files and the remedy, if `store` ends before `acknowledged`.
void require_position(const DataDirectory& data, const KeyLookup& store,
                      std::uint64_t acknowledged);

/// Throws, naming the files and the remedy, if the log is missing, cannot be opened or has lost
/// events. It changes no file.
void require_whole_log(const DataDirectory& data);

/// Checks the log, and opens it for writing. The caller must have claimed the directory.
std::unique_ptr<KeyValueStore> open_log(const DataDirectory& data,
                                        std::function<void(const Error&)> on_write_failure = {});

}  // namespace airlock
