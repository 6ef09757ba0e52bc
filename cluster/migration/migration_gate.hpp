#pragma once

#include "base/clock.hpp"
#include "base/watchers.hpp"

namespace airlock::cluster {

/// Holds requests back from a sandbox while it comes or goes.
class Doors {
 public:
  using Pass = std::shared_ptr<void>;

  explicit Doors(const Runtime& runtime)
      : clock_(runtime.clock), changes_(runtime.io), departures_(runtime.io) {}

  [[nodiscard]] bool is_shut(const std::string& sandbox) const { return shut_.contains(sandbox); }
  Task<void> until_open(std::string sandbox);
  /// For a request. The door must be open.
  Pass enter(const std::string& sandbox);

  /// Shuts the door for as long as the result is kept, and gives those inside a moment to leave.
  Task<Pass> shut(std::string sandbox);

  /// Grows whenever a door opens again, so a reader can tell that what it saw may be stale.
  [[nodiscard]] std::uint64_t openings() const { return openings_; }

  /// With the door shut. It counts until that opens.
  void announce_departure(const std::string& sandbox);
  [[nodiscard]] bool has_departed(const std::string& sandbox) const;
  [[nodiscard]] Watchers& departures() { return departures_; }

 private:
  Task<void> until_empty(std::string sandbox);

  Clock& clock_;
  Watchers changes_;
  Watchers departures_;
  std::map<std::string, bool> shut_;  ///< Whether the sandbox has departed.
  std::map<std::string, int> visitors_;
  std::uint64_t openings_ = 0;
};

}  // namespace airlock::cluster
