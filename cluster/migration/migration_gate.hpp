#pragma once

#include "base/clock.hpp"
#include "base/watchers.hpp"

namespace airlock::cluster {

/// Holds back requests to a sandbox while it moves to or from this node.
class MigrationGate {
 public:
  using Pass = SharedGuard<MigrationGate>;

  explicit MigrationGate(const Runtime& runtime)
      : clock_(runtime.clock), changes_(runtime.io), departures_(runtime.io) {}

  [[nodiscard]] bool is_closed(const std::string& sandbox) const {
    return closed_.contains(sandbox);
  }
  Task<void> until_open(std::string sandbox);
  /// Counts a request as in flight while the result is kept. The gate must be open.
  Pass enter(const std::string& sandbox);

  /// Closes the gate while the result is kept. First waits briefly for requests in flight.
  Task<Pass> close(std::string sandbox);

  /// Grows whenever a gate opens again, so a reader can tell that what it saw may be stale.
  [[nodiscard]] std::uint64_t openings() const { return openings_; }

  /// Marks the sandbox as gone to another node. The gate must be closed; opening it ends the mark.
  void announce_departure(const std::string& sandbox);
  [[nodiscard]] bool has_departed(const std::string& sandbox) const;
  [[nodiscard]] Watchers& departures() { return departures_; }

 private:
  Task<void> until_empty(std::string sandbox);

  Clock& clock_;
  Watchers changes_;
  Watchers departures_;
  std::map<std::string, bool> closed_;  ///< Whether the sandbox has departed.
  std::map<std::string, int> requests_inside_;
  std::uint64_t openings_ = 0;
};

}  // namespace airlock::cluster
