#pragma once

#include <map>

#include "base/shared_guard.hpp"
#include "events/sandbox.hpp"

namespace airlock {

/// Counts each tenant's sandboxes. For the I/O thread only.
class SandboxCounts {
 public:
  using Reservation = SharedGuard<SandboxCounts>;

  void observe(const Sandbox& sandbox);
  /// Stops counting a sandbox that has moved to another node.
  void forget(const Sandbox& sandbox);

  /// The tenant's sandboxes, counted by public_phase().
  [[nodiscard]] PhaseCounts counts_of(const std::string& tenant) const;

  /// How many sandboxes count against the tenant's limit, including reserved ones.
  [[nodiscard]] std::int64_t places_of(const std::string& tenant) const;

  /// Holds places for `count` new sandboxes while their request commits, so that a burst cannot
  /// pass `limit`. Throws `quota_exceeded`.
  [[nodiscard]] Reservation reserve(const std::string& tenant, std::int64_t count,
                                    std::optional<std::int64_t> limit);

 private:
  struct Population {
    std::map<std::string, SandboxPhase> sandboxes;
    std::map<std::string, std::vector<std::string>> children;  ///< Of unfinished forks, by parent.
    std::int64_t reserved = 0;
  };

  std::map<std::string, std::shared_ptr<Population>> tenants_;

  const std::shared_ptr<Population>& population_of(const std::string& tenant);
};

}  // namespace airlock
