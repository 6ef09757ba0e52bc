#include "actors/commit_queue.hpp"

namespace airlock {

Task<Semaphore::Guard> CommitQueue::turn(const std::string& tenant, Urgency urgency) {
  // A tenant that has nothing waiting always gets in.
  if (const std::size_t waiting = turns_.waiting_of(tenant); waiting > 0) {
    const std::size_t share = length_ / turns_.parties_waiting();
    if (waiting >= (urgency == Urgency::new_sandbox ? share / 2 : share)) {
      throw Failure(
          Errc::rate_limited,
          "the server is busy, and too many of the tenant's requests are waiting; try again",
          {{"reason", "overloaded"}});
    }
  }
  return turns_.acquire(tenant);
}

}  // namespace airlock
