#include "service/idempotent.hpp"

#include "base/crypto.hpp"
#include "events/pending_fact.hpp"

namespace airlock {

Task<KeyClaimed> IdempotencyGate::once(Caller caller, std::optional<Idempotency> idempotency,
                                       KeyClaimed proposal, Commit commit) const {
  const auto begun = [&] {
    if (caller.on_begun) caller.on_begun(caller.tenant, proposal.made);
    return std::move(proposal);
  };
  if (!idempotency) {
    co_await commit({});
    co_return begun();
  }
  const std::string stream = stream_of(caller.tenant, idempotency->scoped_key);
  proposal.fingerprint = to_hex(hmac_sha256(secret_, "request\n" + idempotency->request));

  auto key = co_await services_.read<IdempotencyKey>(stream);
  const Instant now = services_.runtime.clock.now();
  if (key.claims == 0 || now >= key.claimed_at + idempotency_window) {
    Event claim{stream, key.claims + 1, proposal.sandbox, now, caller.cause};
    if (services_.registry != nullptr) {
      // Claims on different nodes may come to share a log, and no two are in the same window.
      claim.sequence =
          std::max<std::uint64_t>(claim.sequence, now.time_since_epoch() / idempotency_window);
    }
    attach_fact(IdempotencyKey::Fact{proposal}, claim);
    const std::optional<Error> error = co_await error_from(commit({claim}));
    if (!error) co_return begun();
    // A concurrent request that won the key explains any refusal, even `not_found` after a delete.
    const std::uint64_t claims_before = key.claims;
    key = co_await services_.read<IdempotencyKey>(stream);
    if (key.claims <= claims_before) throw Failure(*error);
  }
  if (key.latest.fingerprint != proposal.fingerprint) {
    throw Failure(Errc::idempotency_conflict,
                  "this idempotency key was used for a different request; use a new key");
  }
  co_return key.latest;
}

std::string IdempotencyGate::stream_of(const std::string& tenant,
                                       const std::string& scoped_key) const {
  return std::string(key_stream_prefix) +
         to_hex(hmac_sha256(secret_, "key\n" + tenant + '\n' + scoped_key));
}

std::string IdempotencyGate::name_of_change(const std::string& tenant,
                                            const Idempotency& idempotency) const {
  return to_hex(hmac_sha256(
      secret_, "change\n" + stream_of(tenant, idempotency.scoped_key) + idempotency.request));
}

bool may_have_been_stored(const Error& error) {
  return error.code == Errc::service_unavailable || error.code == Errc::capacity_unavailable;
}

}  // namespace airlock
