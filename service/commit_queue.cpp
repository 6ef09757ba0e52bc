#include "service/commit_queue.hpp"

namespace airlock {

std::optional<Error> CommitQueue::refusal(const std::string& tenant, Urgency urgency) const {
  const std::size_t waiting = permits_.waiting_of(tenant);
  if (waiting == 0) return std::nullopt;
  const std::size_t share = length_ / permits_.parties_waiting();
  if (waiting < (urgency == Urgency::new_sandbox ? share / 2 : share)) return std::nullopt;
  return Error{Errc::rate_limited,
               "the server is busy, and too many of the tenant's requests are waiting; try again",
               {{"reason", "overloaded"}}};
}

Task<Semaphore::Guard> CommitQueue::acquire(const std::string& tenant, Urgency urgency) {
  if (std::optional<Error> error = refusal(tenant, urgency)) throw Failure(std::move(*error));
  return permits_.acquire(tenant);
}

}  // namespace airlock
