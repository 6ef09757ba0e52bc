#pragma once

#include "base/async.hpp"

namespace airlock {

class KeyValueStore;

/// The log's store, for work that must see it stand still or must write to it.
struct LogAccess {
  KeyValueStore& store;
  Executor executor;  ///< Nothing commits while work runs on it.
  Semaphore& turn;    ///< Keeps backups and retention out of each other's way.
};

}  // namespace airlock
