#pragma once

#include "events/log/event_log.hpp"

namespace airlock {

/// Folds events of one stream into the projections, in the transaction that stores them.
void project(Transaction& transaction, std::span<const Event> events, std::uint64_t position);

/// Takes out what an event has put into the projections, in the transaction that erases it. All
/// events of a sandbox must pass through here, oldest first.
void unproject(Transaction& transaction, const Event& event, const EventLog& log);

/// Brings the projections up to the end of the log, from nothing if another version wrote them.
/// Call it before the first commit.
void catch_up_projections(KeyValueStore& store, const EventLog& log);

/// Throws the projections away and folds them again. Nothing may commit meanwhile.
void rebuild_projections(KeyValueStore& store, const EventLog& log);

}  // namespace airlock
