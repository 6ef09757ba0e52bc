#include "service/files/change_attempt.hpp"

#include "actors/runners/runners.hpp"
#include "service/internals.hpp"

namespace airlock {

ChangeAttempt::ChangeAttempt(const RequestContext& context, const Caller& caller,
                             std::string sandbox, const Idempotency& idempotency)
    : services_(context.services),
      cause_(caller.cause),
      sandbox_(std::move(sandbox)),
      once_(context.gate.name_of_change(caller.tenant, idempotency)) {}

Task<void> ChangeAttempt::begin(const GuestAccess& access) {
  const auto earlier = co_await services_.read<IdempotencyKey>(stream());
  incarnation_ = access.sandbox.incarnation;
  is_resumable_ = access.guest->keeps_calls();
  if (is_open(earlier) && (earlier.latest.made != incarnation_ || !is_resumable_)) {
    throw Failure(Errc::conflict,
                  "an earlier request under this key was cut off, and the sandbox no longer knows "
                  "whether it took effect; look at the files, and use a new key if it did not",
                  {{"reason", "outcome_unknown"}});
  }
  sequence_ = earlier.claims + 1;
  co_await record(sequence_, incarnation_);
}

Task<void> ChangeAttempt::withdraw_if_refused(Error error) const {
  using enum Errc;
  constexpr std::array refusals{invalid_request, forbidden, not_found, conflict,
                                failed_precondition};
  // A busy guest may have turned away only the repeat of a call that it has carried out.
  const bool is_refusal = std::ranges::count(refusals, error.code) > 0 ||
                          (error.code == rate_limited && !is_resumable_);
  if (!is_refusal || reason_from(error, "").code == "partly_done") co_return;
  // If this fails, the attempt stays open, which errs on the safe side.
  co_await error_from(record(sequence_ + 1, ""));
}

Task<std::optional<Event>> ChangeAttempt::mark_partly_done() const {
  const std::string marks = stream() + "_part";
  const auto earlier = co_await services_.read<IdempotencyKey>(marks);
  if (is_open(earlier)) co_return std::nullopt;
  co_return claim(marks, earlier.claims + 1, incarnation_);
}

bool ChangeAttempt::is_open(const IdempotencyKey& attempts) const {
  return !attempts.latest.made.empty() &&
         services_.runtime.clock.now() < attempts.claimed_at + idempotency_window;
}

Event ChangeAttempt::claim(std::string stream, std::uint64_t sequence,
                           std::string incarnation) const {
  Event event{std::move(stream), sequence, sandbox_, services_.runtime.clock.now(), cause_};
  encode_fact(IdempotencyKey::Fact{KeyClaimed{.sandbox = sandbox_, .made = std::move(incarnation)}},
              event);
  return event;
}

Task<void> ChangeAttempt::record(std::uint64_t sequence, std::string incarnation) const {
  Event event = claim(stream(), sequence, std::move(incarnation));
  const UseSandbox use{Activity::access, services_.new_id_within(sandbox_, id_prefix::operation)};
  co_await services_.entities.submit(sandbox_, use, cause_, {event});
  services_.note_change(sandbox_);
}

}  // namespace airlock
