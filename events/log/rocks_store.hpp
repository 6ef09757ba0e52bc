#pragma once

#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"
#include "events/log/key_value.hpp"

namespace airlock {

/// Optional callbacks, which run on the writing thread before the write returns.
struct WriteListener {
  std::function<void(const Changes&)> on_stored;
  /// After `capacity_unavailable`, writes succeed again once the disk has room. After any other
  /// error they may never, until the store has been opened anew.
  std::function<void(const Error&)> on_failure;
};

/// Opens the RocksDB database in `folder`, making it if need be.
std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder, WriteListener listener = {});

/// A database as it was at one moment, while another process may go on writing it. It refuses
/// writes, and changes no file.
class StoreFollower : public KeyValueStore {
 public:
  /// Moves on to the present. Nothing may be reading meanwhile.
  virtual void catch_up() = 0;
};

std::unique_ptr<StoreFollower> follow_rocks_store(const Path& folder);

/// An error that names the remedy.
Failure damaged_log(const std::string& what);
bool is_damaged_log(const Error& error);

/// Whether the folder has a database, or any part of one that can hold data.
bool holds_rocks_store(const Path& folder);
/// Names the files on which the latest writes depend, for a message.
std::string describe_newest_files(const Path& folder);

// The functions below are for a database that nobody is writing, and change none of its files.

/// Opens it for reading. Throws damaged_log() with the name of the file.
std::unique_ptr<KeyValueStore> inspect_rocks_store(const Path& folder);
/// Reads every block of every table. Throws damaged_log() with the name of the file.
void check_rocks_tables(const Path& folder);
/// Leaves out the writes that cannot be read. Null if the manifest is of no use.
std::unique_ptr<KeyValueStore> salvage_by_manifest(const Path& folder);
/// Ignores the manifest, and leaves out each table that has any damage. Works in the new `scratch`.
std::unique_ptr<KeyValueStore> salvage_by_files(const Path& folder, const Path& scratch);

}  // namespace airlock
