#pragma once

#include "replay-tools/archive.hpp"
#include "replay-tools/queries.hpp"

namespace airlock::replay {

/// A sandbox as it once was.
struct Past {
  Sandbox sandbox;
  std::map<std::string, Session> processes;  ///< The sessions that had a process, by id.
  /// The place and time of the last event that this state includes.
  std::uint64_t link = 0;
  std::uint64_t position = 0;
  Instant time;
};

/// Throws `not_found` if the sandbox did not exist yet, and `invalid_request` for a link that its
/// chain does not have.
Past state_at(const Archive& archive, const std::string& sandbox, const Moment& moment);

enum class TimelineStyle { key_events, all_events, json };

/// Prints a sandbox's events with its changes of state, and then how it ended up. JSON has every
/// event, one on each line.
void print_timeline(const Archive& archive, const std::string& sandbox, TimelineStyle style,
                    const Printer& print);

/// The state as labelled lines of text.
std::string describe_past(const Past& past);

}  // namespace airlock::replay
