#pragma once

#include "base/async.hpp"

namespace airlock {

/// Lets only so many clients' changes into the actors and the log at once, so that the queues there
/// stay short for everyone. The rest wait here, where tenants take turns, or are refused.
class CommitQueue {
 public:
  /// What adds work is refused before what gets work done or frees something.
  enum class Urgency { new_sandbox, existing_sandbox };

  CommitQueue(const Executor& executor, int length) : turns_(executor, places), length_(length) {}

  /// `rate_limited`, if the tenant's share of the queue is full.
  [[nodiscard]] std::optional<Error> refusal(const std::string& tenant, Urgency urgency) const;

  /// Throws the refusal.
  Task<Semaphore::Guard> turn(const std::string& tenant,
                              Urgency urgency = Urgency::existing_sandbox);

 private:
  /// Enough to fill batches. Asio takes 128 sockets' news at a time, and this must be well below
  /// that, or the backlog would stay in the sockets, where nobody takes turns or is refused.
  static constexpr int places = 48;

  Semaphore turns_;
  std::size_t length_;
};

}  // namespace airlock
