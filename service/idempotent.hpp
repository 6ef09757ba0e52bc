#pragma once

#include "actors/runners/services.hpp"
#include "service/caller.hpp"
#include "service/commit_queue.hpp"

namespace airlock {

/// Lets one request for each idempotency key through. The key is claimed in the same append as
/// what the request makes, so the log decides every race.
class IdempotencyGate {
 public:
  /// Commits the request's events with the given ones.
  using Commit = std::function<Task<void>(Events claim)>;

  IdempotencyGate(const Services& services, std::string secret)
      : services_(services),
        secret_(std::move(secret)),
        queue_(services.runtime, services.settings.request_queue_length) {}

  /// Returns `proposal` if it was committed, or else what the key's first request made.
  /// Throws `idempotency_conflict` if that request was a different one.
  Task<KeyClaimed> once(Caller caller, std::optional<Idempotency> idempotency, KeyClaimed proposal,
                        Commit commit) const;

  /// The id of the key's stream.
  [[nodiscard]] std::string stream_of(const std::string& tenant,
                                      const std::string& scoped_key) const;

  /// An opaque name that a request and its retries share. It tells a guest nothing about the key.
  [[nodiscard]] std::string name_of_change(const std::string& tenant,
                                           const Idempotency& idempotency) const;

  /// Hold a permit from this queue around once(), unless the commit waits for a guest.
  [[nodiscard]] CommitQueue& queue() const { return queue_; }

 private:
  const Services& services_;
  std::string secret_;
  mutable CommitQueue queue_;
};

/// Whether an append that failed with `error` may be in the log all the same.
bool may_have_been_stored(const Error& error);

}  // namespace airlock
