#pragma once

#include "base/files.hpp"
#include "events/log/event_log.hpp"

namespace airlock::replay {

/// Folds the projections anew in the folder `scratch`, and stores what differs, so that readers of
/// `store` never find them missing. Returns how many entries differed. Nothing may commit
/// meanwhile.
std::uint64_t mend_projections(KeyValueStore& store, const EventLog& log, const Path& scratch);

}  // namespace airlock::replay
