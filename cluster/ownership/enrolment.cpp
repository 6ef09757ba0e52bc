#include "cluster/ownership/enrolment.hpp"

#include "events/idempotency.hpp"

namespace airlock::cluster {
namespace {

// Pins of idempotency keys share one etcd lease this long, so they expire at most this late.
constexpr std::chrono::hours pin_lease_sharing{1};
constexpr int enrolment_attempts_max = 3;
// How long a step that got no answer may still be on its way to etcd.
constexpr std::chrono::minutes step_lifetime{2};

Failure key_is_taken() {
  return {Errc::service_unavailable,
          "another request with this idempotency key is being served; try again"};
}

}  // namespace

// The owner record is written before the commit, so an acknowledged sandbox can always be found.
Task<void> Enrolment::enrol(SandboxRegistry::NewSandbox new_sandbox, Task<void> commit) {
  // In an outage, fail on a read: a write with no answer would need clearing away later.
  if (!membership_.in_touch_since()) co_await membership_.confirm();
  KeyedMutex::Lock key_lock;
  if (!new_sandbox.key_stream.empty()) key_lock = co_await keys_.lock(new_sandbox.key_stream);
  const KeyedMutex::Lock lock = co_await context_.move_locks.lock(new_sandbox.id);
  try {
    co_await record(new_sandbox);
    co_await std::move(commit);
  } catch (const std::exception&) {
    spawn(context_.services.runtime.io, clear_record_away(new_sandbox.id));
    throw;
  }
}

// The shipper removes a record that has no sandbox.
Task<void> Enrolment::clear_record_away(std::string sandbox) const {
  context_.services.note_change(sandbox);
  co_await context_.clock.sleep(step_lifetime);
  context_.services.note_change(sandbox);
}

Task<void> Enrolment::record(SandboxRegistry::NewSandbox new_sandbox) {
  const OwnerRecord owner{.node = context_.settings.name,
                          .tenant = new_sandbox.tenant,
                          .template_reference = new_sandbox.template_reference};
  const std::string pin = key::pin(new_sandbox.key_stream);
  Step step{.guards = {context_.own_generation(), {key::owner(new_sandbox.id)}, {pin}},
            .reads = {{key::owner(new_sandbox.id)}, {pin}}};
  change_owner(step, new_sandbox.id, &owner, &owner);
  if (!new_sandbox.key_stream.empty()) {
    step.changes.push_back({pin, new_sandbox.id, co_await lease_for_pins()});
  }

  for (int attempt = 0; attempt < enrolment_attempts_max; ++attempt) {
    const Outcome outcome = co_await context_.coordinator.take(step);
    if (outcome.held) co_return;
    step.guards = {context_.own_generation()};
    // A fork that is taken up again finds the record that it made before.
    const std::optional<Entry> earlier = only_entry(outcome.found[0]);
    if (earlier && owner_entry_in(*earlier).owner.epoch != 1) break;
    step.guards.push_back({key::owner(new_sandbox.id), earlier ? earlier->revision : 0});
    const Entry pinned = only_entry(outcome.found[1]).value_or(Entry{pin});
    std::ranges::move(co_await guards_to_replace(pinned), std::back_inserter(step.guards));
  }
  throw given_up_failure();
}

// A key whose sandbox is here, and has no live claim here, belongs to a create that failed.
Task<std::vector<Guard>> Enrolment::guards_to_replace(Entry pin) {
  std::vector<Guard> guards{{pin.key, pin.revision}};
  if (pin.revision == 0) co_return guards;
  if (const std::optional<OwnerEntry> owner_entry = co_await context_.owner_entry_of(pin.value)) {
    if (owner_entry->owner.node != context_.settings.name ||
        owner_entry->owner.state == OwnershipState::arriving) {
      throw key_is_taken();
    }
    guards.push_back(owner_entry->guard());
  }
  const auto key = co_await context_.services.read<IdempotencyKey>(key::last_part(pin.key));
  if (key.claims > 0 && context_.clock.now() < key.claimed_at + idempotency_window) {
    throw key_is_taken();
  }
  co_return guards;
}

Task<LeaseId> Enrolment::lease_for_pins() {
  const Instant now = context_.clock.now();
  if (now >= pin_lease_used_until_) {
    pin_lease_ = co_await context_.coordinator.grant_lease(idempotency_window + pin_lease_sharing);
    pin_lease_used_until_ = now + pin_lease_sharing;
  }
  co_return pin_lease_;
}

}  // namespace airlock::cluster
