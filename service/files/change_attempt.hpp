#pragma once

#include "events/idempotency.hpp"
#include "service/request_context.hpp"

namespace airlock {

struct GuestAccess;

/// One attempt at a change of a guest's files that has an idempotency key.
///
/// The agent deduplicates retries, but only within one incarnation of the guest. So the log records
/// the incarnation first, and a retry that finds another incarnation is refused.
class ChangeAttempt {
 public:
  ChangeAttempt(const RequestContext& context, const Caller& caller, std::string sandbox,
                const Idempotency& idempotency);

  /// The name under which the agent deduplicates the change: see protocol::Call.
  [[nodiscard]] const std::string& once() const { return once_; }

  /// Throws `conflict` if an earlier attempt may have made the change, and this guest cannot tell.
  Task<void> begin(const GuestAccess& access);

  /// Frees the change for any incarnation, if `error` shows that the guest has not made it.
  Task<void> withdraw_if_refused(Error error) const;

  /// The event that marks a partly done change as entered in the history. Empty if an earlier
  /// attempt has entered it, since the guest only repeats its error to a retry.
  Task<std::optional<Event>> mark_partly_done() const;

 private:
  [[nodiscard]] Event claim(std::string stream, std::uint64_t sequence,
                            std::string incarnation) const;
  [[nodiscard]] bool is_open(const IdempotencyKey& attempts) const;
  [[nodiscard]] std::string stream() const { return std::string(key_stream_prefix) + once_; }
  Task<void> record(std::uint64_t sequence, std::string incarnation) const;

  const Services& services_;
  Cause cause_;
  std::string sandbox_;
  std::string once_;
  std::string incarnation_;
  std::uint64_t sequence_ = 0;  ///< The sequence of the event that began this attempt.
  bool is_resumable_ = false;
};

}  // namespace airlock
