#pragma once

#include "events/sandbox.hpp"

namespace airlock {

struct DueAction {
  OperationKind kind{};
  Requester by{};
};

/// When the next stage that would change the sandbox falls due, going by recorded use, or else the
/// deadline of its lifetime, if that comes first.
std::optional<Instant> idle_deadline(const Sandbox& sandbox);

/// When the policy should next be applied. It is a little after the deadline, since use is recorded
/// only so often, and a stage must never come early. While the sandbox runs, the stages that spare
/// a busy guest count only for a caller who `watches_guest`.
std::optional<Instant> idle_check_time(const Sandbox& sandbox, bool watches_guest = false);

/// The most severe action that is due and would change the sandbox, if any.
std::optional<DueAction> idle_action_due(const Sandbox& sandbox, Instant now,
                                         bool watches_guest = false);

/// Whether this use moves a deadline enough to be worth an event.
bool is_worth_recording(const Sandbox& sandbox, Activity activity, Instant now);

bool wakes_on(const IdlePolicy& policy, Activity activity);

}  // namespace airlock
