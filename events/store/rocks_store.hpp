#pragma once

#include <memory>

#include "events/store/key_value.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// Opens the RocksDB database in `folder`, making it if need be.
std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder);

/// A database as it was at one moment, while another process may go on writing it. It refuses
/// writes, and changes no file.
class StoreFollower : public KeyValueStore {
 public:
  /// Moves on to the present. Nothing may be reading meanwhile.
  virtual void catch_up() = 0;
};

std::unique_ptr<StoreFollower> follow_rocks_store(const Path& folder);

}  // namespace airlock
