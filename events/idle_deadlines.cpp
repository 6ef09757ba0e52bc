#include "events/idle_deadlines.hpp"

#include "events/sandbox_status.hpp"

namespace airlock {
namespace {

constexpr Duration recording_interval_max = std::chrono::minutes(1);
constexpr Duration failed_stage_rest = std::chrono::minutes(1);

Duration recording_interval(const IdlePolicy& policy) {
  Duration interval = recording_interval_max;
  for (const IdleStage& stage : policy.stages)
    interval = std::min(interval, Duration(stage.after_ms / 100));
  return interval;
}

IdleAction severity_reached(SandboxPhase phase) {
  if (phase == SandboxPhase::paused) return IdleAction::pause;
  if (phase == SandboxPhase::suspended) return IdleAction::suspend;
  if (phase == SandboxPhase::stopped || phase == SandboxPhase::failed) return IdleAction::stop;
  return IdleAction::none;
}

Instant last_use(const Sandbox& sandbox, Activity activity) {
  return activity == Activity::command ? sandbox.commanded_at : sandbox.accessed_at;
}

Instant idle_since(const Sandbox& sandbox, const IdleStage& stage) {
  const Instant used_at = last_use(sandbox, stage.without);
  return stage.spares_busy ? std::max(used_at, sandbox.busy_at) : used_at;
}

struct Limit {
  Deadline deadline;
  Duration slack;  ///< Use is recorded only so often, and a stage must never come early.
  Requester by;
};

std::optional<Instant> hard_deadline(const Sandbox& sandbox) {
  const std::optional<std::int64_t>& lifetime = sandbox.spec.lifetime.hard_ms;
  if (!lifetime || !sandbox.exists() || sandbox.phase == SandboxPhase::deleting) return {};
  return sandbox.created_at + Duration(*lifetime);
}

/// The idle stages and the lifetime's deadline, as far as they would change the sandbox.
std::vector<Limit> limits_of(const Sandbox& sandbox, bool watches_guest) {
  std::vector<Limit> limits;
  limits.reserve(sandbox.spec.policy.stages.size() + 1);
  for (const IdleStage& stage : sandbox.spec.policy.stages) {
    if (stage.spares_busy && sandbox.phase == SandboxPhase::running && !watches_guest) continue;
    limits.push_back({{idle_since(sandbox, stage) + Duration(stage.after_ms), stage.action},
                      recording_interval(sandbox.spec.policy),
                      Requester::idle_policy});
  }
  if (sandbox.deadline) limits.push_back({*sandbox.deadline, {}, Requester::timeout});
  if (const std::optional<Instant> end = hard_deadline(sandbox))
    limits.push_back({{*end, IdleAction::remove}, {}, Requester::timeout});
  std::erase_if(limits, [&](const Limit& limit) {
    return !sandbox.exists() || limit.deadline.action <= severity_reached(sandbox.phase);
  });
  return limits;
}

Instant due_time(const Limit& limit) { return limit.deadline.at + limit.slack; }

}  // namespace

std::optional<Instant> idle_deadline(const Sandbox& sandbox) {
  const std::vector<Limit> limits = limits_of(sandbox, true);
  if (limits.empty()) return std::nullopt;
  return std::ranges::min(limits, {}, [](const Limit& limit) { return limit.deadline.at; })
      .deadline.at;
}

std::optional<Instant> idle_check_time(const Sandbox& sandbox, bool watches_guest) {
  const std::vector<Limit> limits = limits_of(sandbox, watches_guest);
  const std::optional<Instant> end = hard_deadline(sandbox);
  if (limits.empty() || !has_settled(sandbox)) return end;
  Instant due = due_time(std::ranges::min(limits, {}, due_time));
  if (sandbox.policy_failed_at) due = std::max(due, *sandbox.policy_failed_at + failed_stage_rest);
  return std::min(due, end.value_or(due));
}

std::optional<DueAction> idle_action_due(const Sandbox& sandbox, Instant now, bool watches_guest) {
  const std::optional<Instant> check_time = idle_check_time(sandbox, watches_guest);
  if (!check_time || now < *check_time) return std::nullopt;

  const Limit limit =
      std::ranges::max(limits_of(sandbox, watches_guest), {}, [now](const Limit& each) {
        return now >= due_time(each) ? each.deadline.action : IdleAction::none;
      });
  switch (limit.deadline.action) {
    case IdleAction::none: return std::nullopt;
    case IdleAction::pause: return DueAction{OperationKind::pause_sandbox, limit.by};
    case IdleAction::suspend: return DueAction{OperationKind::suspend_sandbox, limit.by};
    case IdleAction::stop: return DueAction{OperationKind::stop_sandbox, limit.by};
    case IdleAction::remove: return DueAction{OperationKind::delete_sandbox, limit.by};
  }
  std::abort();
}

bool is_worth_recording(const Sandbox& sandbox, Activity activity, Instant now) {
  return !sandbox.spec.policy.stages.empty() &&
         now > last_use(sandbox, activity) + recording_interval(sandbox.spec.policy);
}

bool wakes_on(const IdlePolicy& policy, Activity activity) {
  return std::ranges::any_of(policy.wake_on, [&](Activity trigger) {
    return trigger == Activity::access || trigger == activity;
  });
}

}  // namespace airlock
