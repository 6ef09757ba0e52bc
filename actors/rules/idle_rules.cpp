#include "actors/rules/idle_rules.hpp"

#include "actors/rules/sandbox_status.hpp"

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

std::optional<Instant> deadline_of(const Sandbox& sandbox, const IdleStage& stage) {
  if (!sandbox.exists() || stage.action <= severity_reached(sandbox.phase)) return std::nullopt;
  return last_use(sandbox, stage.without) + Duration(stage.after_ms);
}

}  // namespace

std::optional<Instant> idle_deadline(const Sandbox& sandbox) {
  std::optional<Instant> earliest;
  for (const IdleStage& stage : sandbox.spec.policy.stages) {
    const std::optional<Instant> deadline = deadline_of(sandbox, stage);
    if (deadline && (!earliest || deadline < earliest)) earliest = deadline;
  }
  return earliest;
}

std::optional<Instant> idle_check_time(const Sandbox& sandbox) {
  const std::optional<Instant> deadline = idle_deadline(sandbox);
  if (!deadline || !is_settled(sandbox.phase)) return std::nullopt;
  const Instant due = *deadline + recording_interval(sandbox.spec.policy);
  return sandbox.policy_failed_at ? std::max(due, *sandbox.policy_failed_at + failed_stage_rest)
                                  : due;
}

std::optional<OperationKind> idle_action_due(const Sandbox& sandbox, Instant now) {
  const std::optional<Instant> check_time = idle_check_time(sandbox);
  if (!check_time || now < *check_time) return std::nullopt;
  IdleAction action = IdleAction::none;
  for (const IdleStage& stage : sandbox.spec.policy.stages) {
    const std::optional<Instant> deadline = deadline_of(sandbox, stage);
    if (deadline && now >= *deadline + recording_interval(sandbox.spec.policy)) {
      action = std::max(action, stage.action);
    }
  }
  switch (action) {
    case IdleAction::none: return std::nullopt;
    case IdleAction::pause: return OperationKind::pause_sandbox;
    case IdleAction::suspend: return OperationKind::suspend_sandbox;
    case IdleAction::stop: return OperationKind::stop_sandbox;
    case IdleAction::remove: return OperationKind::delete_sandbox;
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
