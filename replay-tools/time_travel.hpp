#pragma once

#include "replay-tools/archive.hpp"
#include "replay-tools/queries.hpp"

namespace airlock::replay {

/// A sandbox as it once was.
struct Past {
  Sandbox sandbox;
  std::map<std::string, Session> processes;  ///< The sessions that had a process, by id.
  /// Of the last event in it.
  std::uint64_t link = 0;
  std::uint64_t position = 0;
  Instant time;
};

/// Throws `not_found` if the sandbox did not exist yet, and `invalid_request` for a link that its
/// chain does not have.
Past state_at(const Archive& archive, const std::string& sandbox, const Moment& moment);

/// Prints each event with the state that it left, and then how the sandbox ended up.
void print_timeline(const Archive& archive, const std::string& sandbox, bool as_json,
                    const Printer& print);

/// For people.
std::string describe_past(const Past& past);

}  // namespace airlock::replay
