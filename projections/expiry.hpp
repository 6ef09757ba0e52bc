#pragma once

#include "events/log/event_log.hpp"

/// What retention may remove, and the removal of history. Calls wait for the disk.
namespace airlock {

/// A stretch of a table that is ordered by time.
struct DuePage {
  std::vector<std::string> ids;
  std::string last_place;  ///< Pass it as `after` to get the next page.
  /// The time of the first entry that is not due, if it was reached.
  Instant next = Instant::max();
};

/// The sessions with output that exited, or the sandboxes that were deleted, no later than
/// `cutoff`.
DuePage output_due(const KeyValueStore& store, Instant cutoff, const std::string& after,
                   std::size_t limit);
DuePage history_due(const KeyValueStore& store, Instant cutoff, const std::string& after,
                    std::size_t limit);

/// When a sandbox's chain stops being needed. Instant::max() if time alone will not bring that
/// about.
Instant history_needed_until(const KeyValueStore& store, const std::string& sandbox);

/// Whether a copy of the sandbox is still being created, or it is a child of an unfinished fork.
bool takes_part_in_copying(const KeyValueStore& store, const std::string& sandbox);

/// The steps that remove a chain and its projections. Each is one write, so only the committing
/// thread may take it. Both erase up to `limit` events, and return whether more may be left.
bool begin_removing_history(KeyValueStore& store, const EventLog& log, const std::string& sandbox,
                            std::size_t limit);
bool go_on_removing_history(KeyValueStore& store, const EventLog& log, const std::string& sandbox,
                            std::size_t limit);
/// All steps in one write, for a sandbox that another node has taken.
void remove_history_at_once(KeyValueStore& store, const EventLog& log, const std::string& sandbox);

/// Call it once the sandbox's output has gone too.
void end_removing_history(KeyValueStore& store, const std::string& sandbox);

}  // namespace airlock
