#pragma once

#include "actors/runners/services.hpp"

namespace airlock {

/// Moves what the log cannot account for into the data directory's `set-aside/`, suspends VMs that
/// the log does not know to run, and tells the operator. Await it before Core::recover(), which
/// clears whatever is left as the remains of a crash. `store` is the log's.
Task<void> set_aside_unaccounted_files(const Services& services, const KeyValueStore& store);

}  // namespace airlock
