#pragma once

#include "base/async.hpp"

namespace airlock {

class KeyValueStore;

/// The log's store, for work that must see it stand still or must write to it.
struct LogAccess {
  KeyValueStore& store;
  Executor executor;       ///< Nothing commits while work runs on it.
  Semaphore& maintenance;  ///< Held by backups, retention, redactions and moves.
};

}  // namespace airlock
