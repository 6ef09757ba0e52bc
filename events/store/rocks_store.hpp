#pragma once

#include <memory>

#include "events/store/key_value.hpp"
#include "events/support/files.hpp"

namespace airlock {

/// Opens the RocksDB database in `folder`, making it if need be.
std::unique_ptr<KeyValueStore> open_rocks_store(const Path& folder);

}  // namespace airlock
