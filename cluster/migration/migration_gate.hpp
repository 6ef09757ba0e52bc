#pragma once

#include "base/clock.hpp"
#include "base/watchers.hpp"

namespace airlock::cluster {

/// Holds requests back from a sandbox while it comes or goes.
class MigrationGate {
 public:
  using Pass = SharedGuard<MigrationGate>;

  explicit MigrationGate(const Runtime& runtime)
      : clock_(runtime.clock), changes_(runtime.io), departures_(runtime.io) {}

  [[nodiscard]] bool is_closed(const std::string& sandbox) const {
    return closed_.contains(sandbox);
  }
  Task<void> until_open(std::string sandbox);
  /// For a request. The gate must be open.
  Pass enter(const std::string& sandbox);

  /// Closes the gate for as long as the result is kept, and gives those inside a moment to leave.
  Task<Pass> close(std::string sandbox);

  /// Grows whenever a gate opens again, so a reader can tell that what it saw may be stale.
  [[nodiscard]] std::uint64_t openings() const { return openings_; }

  /// With the gate closed. It counts until that opens.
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
