#pragma once

#include "base/clock.hpp"
#include "base/keyed_mutex.hpp"

namespace airlock {

/// Lets only so many clients' changes into the actors and the log at once, so that the queues there
/// stay short for everyone. The rest wait here, where tenants take turns, or are refused.
class CommitQueue {
  struct Party;

 public:
  struct Permit {
    std::shared_ptr<Party> party;
    KeyedMutex::Lock in_lane;
    Semaphore::Guard of_tenant;
    Semaphore::Guard of_host;
  };

  CommitQueue(const Runtime& runtime, int length);

  /// `rate_limited`, if the tenant's share of the queue is full. With no `sandbox`, it is asked for
  /// a new one. Those are refused first, since other requests finish work or free resources.
  [[nodiscard]] std::optional<Error> refusal(const std::string& tenant,
                                             const std::string& sandbox = {}) const;

  /// Waits for permission to commit; hold the result while committing. Throws refusal(), if any.
  Task<Permit> acquire(std::string tenant, std::string sandbox = {});

 private:
  std::shared_ptr<Party> party_of(const std::string& tenant);
  /// Notes the request, and returns whether another tenant has just made one.
  bool has_company(const std::string& tenant);

  Runtime runtime_;
  Semaphore permits_;
  std::size_t length_;
  std::map<std::string, std::shared_ptr<Party>> parties_;
  std::string latest_tenant_;
  Instant latest_at_;
  Instant other_at_;  ///< Of the latest request that was not `latest_tenant_`'s.
};

}  // namespace airlock
