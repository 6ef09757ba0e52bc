#pragma once

#include "base/async.hpp"

namespace airlock {

/// Lets only so many clients' changes into the actors and the log at once, so that the queues there
/// stay short for everyone. The rest wait here, where tenants take turns, or are refused.
class CommitQueue {
 public:
  /// Under load, new sandboxes are refused first: other requests finish work or free resources.
  enum class Urgency { new_sandbox, existing_sandbox };

  CommitQueue(const Executor& executor, int length) : permits_(executor, places), length_(length) {}

  /// `rate_limited`, if the tenant's share of the queue is full.
  [[nodiscard]] std::optional<Error> refusal(const std::string& tenant, Urgency urgency) const;

  /// Waits for permission to commit; hold the result while committing. Throws refusal(), if any.
  Task<Semaphore::Guard> acquire(const std::string& tenant,
                                 Urgency urgency = Urgency::existing_sandbox);

 private:
  /// Enough to fill the log's batches, and well below the 128 socket events that Asio handles at a
  /// time. Otherwise the backlog would stay in the sockets, with no fairness and no refusals.
  static constexpr int places = 48;

  Semaphore permits_;
  std::size_t length_;
};

}  // namespace airlock
