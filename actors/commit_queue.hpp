#pragma once

#include "events/support/async.hpp"

namespace airlock {

/// Lets only so many clients' changes into the actors and the log at once, so that the queues there
/// stay short for everyone. The rest wait here, where tenants take turns, or are refused.
class CommitQueue {
 public:
  /// What adds work is refused before what gets work done or frees something.
  enum class Urgency { new_sandbox, existing_sandbox };

  CommitQueue(const Executor& executor, int length) : turns_(executor, places), length_(length) {}

  /// Throws `rate_limited` if the tenant's share of the queue is full.
  Task<Semaphore::Guard> turn(const std::string& tenant,
                              Urgency urgency = Urgency::existing_sandbox);

 private:
  /// Enough for one batch to gather while the one before it is synced.
  static constexpr int places = 128;

  Semaphore turns_;
  std::size_t length_;
};

}  // namespace airlock
