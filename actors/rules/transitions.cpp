#include "actors/rules/transitions.hpp"

#include "actors/rules/step_rules.hpp"
#include "events/reason_codes.hpp"

namespace airlock {
namespace {

using Phase = SandboxPhase;

/// The phase to go through; or the present one, if nothing needs doing; or why it cannot be done.
using Plan = Result<Phase>;

Plan plan_among(const Sandbox& sandbox, std::initializer_list<std::pair<Phase, Phase>> ways) {
  for (const auto& [from, through] : ways) {
    if (sandbox.phase == from) return through;
  }
  return sandbox_not_running(sandbox);
}

/// A rollback, or a fork of a step. Either works from any phase.
Plan plan_from_image(const Sandbox& sandbox, const OperationQueued& operation) {
  if (sandbox.source_of(operation)) {
    const bool rolls_back = operation.kind == OperationKind::rollback_sandbox;
    return rolls_back && operation.undo.empty() ? Phase::rolling_back : Phase::capturing;
  }
  if (operation.step) return no_such_step(sandbox, *operation.step);
  return Error{Errc::not_found, "the sandbox has no snapshot '" + operation.snapshot +
                                    "'; see `airlock snapshot ls`"};
}

Plan plan_capture(const Sandbox& sandbox, const OperationQueued& operation) {
  if (operation.label && sandbox.snapshot(*operation.label) != nullptr) {
    return Error{Errc::conflict, "the sandbox has a snapshot with this label already"};
  }
  if (!operation.snapshot.empty() && sandbox.snapshots.size() >= snapshots_per_sandbox_max) {
    return Error{Errc::failed_precondition, "the sandbox has too many snapshots; delete some"};
  }
  using enum SandboxPhase;
  return plan_among(sandbox, {{running, capturing}, {paused, capturing}, {suspended, capturing}});
}

Plan plan(const Sandbox& sandbox, const OperationQueued& operation) {
  using enum SandboxPhase;
  if (!sandbox.provision) return sandbox_not_running(sandbox);
  switch (operation.kind) {
    case OperationKind::pause_sandbox:
      return plan_among(sandbox, {{running, pausing}, {paused, paused}});
    case OperationKind::resume_sandbox:
      // The server undoes only its own pause.
      if (operation.reason && !is_paused_for_disk(sandbox)) return sandbox.phase;
      if (is_system_suspended(sandbox) && sandbox.suspended_while_paused) return restoring;
      return plan_among(sandbox, {{paused, resuming}, {running, running}});
    case OperationKind::suspend_sandbox:
      return plan_among(sandbox,
                        {{running, suspending}, {paused, suspending}, {suspended, suspended}});
    case OperationKind::restore_sandbox:
      return plan_among(sandbox, {{suspended, restoring}, {running, running}});
    case OperationKind::wake_sandbox:
      return plan_among(sandbox, {{paused, resuming}, {suspended, restoring}, {running, running}});
    case OperationKind::stop_sandbox:
    case OperationKind::kill_sandbox: return sandbox.phase == stopped ? stopped : stopping;
    case OperationKind::start_sandbox:
      if (operation.restart && !has_lost_memory(sandbox)) return stopping;
      return plan_among(sandbox, {{stopped, starting}, {failed, starting}, {running, running}});
    case OperationKind::checkpoint_sandbox: return plan_capture(sandbox, operation);
    case OperationKind::fork_sandbox:
      return operation.step ? plan_from_image(sandbox, operation)
                            : plan_capture(sandbox, operation);
    case OperationKind::rollback_sandbox: return plan_from_image(sandbox, operation);
    case OperationKind::enable_sandbox_snapshots:
    case OperationKind::disable_sandbox_snapshots:
    case OperationKind::create_sandbox:
    case OperationKind::delete_sandbox:
    case OperationKind::update_sandbox: break;  // These never wait in the queue.
  }
  return Error{Errc::invalid_request, "this operation cannot be queued"};
}

std::optional<Reason> reason_for(const Sandbox& sandbox, const OperationQueued& operation) {
  if (operation.reason) return sandbox.phase == Phase::resuming ? std::nullopt : operation.reason;
  const Requester by = operation.by;
  switch (by) {
    case Requester::resource_limit:
    case Requester::client: return std::nullopt;
    case Requester::idle_policy: return Reason{name_of(by), "the sandbox was idle for too long"};
    case Requester::timeout: return Reason{name_of(by), "the sandbox's time was up"};
    case Requester::server_shutdown:
      if (sandbox.phase != Phase::suspending) return std::nullopt;
      return Reason{name_of(by), "the server shut down"};
    case Requester::move:
      if (sandbox.phase != Phase::suspending) return std::nullopt;
      return Reason{name_of(by), "it is to move to another node"};
  }
  std::abort();
}

void complete_capture(SandboxDraft& draft, const OperationQueued& operation,
                      const ReportDone& report) {
  const Sandbox& sandbox = draft.sandbox();
  if (operation.kind == OperationKind::checkpoint_sandbox) {
    draft.record(SnapshotTaken{{operation.snapshot, sandbox.id, operation.label,
                                sandbox.spec.template_reference, *sandbox.provision, draft.now(),
                                operation.snapshot_name, report.stored}});
  }
  const bool rolls_back = operation.kind == OperationKind::rollback_sandbox;
  if (rolls_back && report.stored) record_step(draft, operation.undo, *report.stored);
  draft.record(StateReached{sandbox.origin, sandbox.reason});
  if (rolls_back) return draft.record(TransitionBegan{Phase::rolling_back, operation.operation});
  OperationCompleted outcome = draft.success();
  outcome.made = operation.snapshot.empty() ? operation.children : std::vector{operation.snapshot};
  outcome.failed_children = report.failed_children;
  draft.settle(operation.operation, outcome);
}

void complete_rollback(SandboxDraft& draft, const OperationQueued& operation) {
  const Snapshot image = draft.sandbox().source_of(operation).value();
  const bool boots = operation.disk_only || image.is_disk_only();
  draft.record(SandboxProvisioned{image.provision});
  draft.record(IncarnationBegan{operation.incarnation, image.id, boots});
  draft.record(StateReached{boots ? Phase::stopped : Phase::suspended});
  if (!image.step) end_step(draft, {StepTrigger::start});
  if (operation.restart) {
    return draft.record(
        TransitionBegan{boots ? Phase::starting : Phase::restoring, operation.operation});
  }
  draft.settle(operation.operation, draft.success());
}

/// Whether this is a rollback's final wake. The newer state is gone, so it must not report failure.
bool wakes_after_rollback(const Sandbox& sandbox) {
  return (sandbox.phase == Phase::restoring || sandbox.phase == Phase::starting) &&
         sandbox.operations.front().kind == OperationKind::rollback_sandbox;
}

void begin_boot(SandboxDraft& draft, const OperationQueued& operation) {
  draft.record(IncarnationBegan{operation.incarnation});
  draft.record(TransitionBegan{Phase::starting, operation.operation});
}

void succeed(SandboxDraft& draft, const OperationQueued& operation) {
  // A sandbox that was made without a timeout does not get one by being woken.
  if (operation.timeout_ms && draft.sandbox().spec.lifetime.timeout_ms)
    draft.record(TimeoutSet{*operation.timeout_ms});
  draft.settle(operation.operation, draft.success());
}

Phase destination_of(Phase transition) {
  if (transition == Phase::pausing) return Phase::paused;
  if (transition == Phase::suspending) return Phase::suspended;
  if (transition == Phase::stopping) return Phase::stopped;
  return transition == Phase::deleting ? Phase::deleted : Phase::running;
}

}  // namespace

bool is_system_suspended(const Sandbox& sandbox) {
  return sandbox.phase == Phase::suspended && sandbox.reason &&
         (sandbox.reason->code == name_of(Requester::server_shutdown) ||
          sandbox.reason->code == name_of(Requester::move));
}

bool is_in_transit(const Sandbox& sandbox) {
  if (!sandbox.operations.empty() && sandbox.operations.front().by == Requester::move) return true;
  return is_system_suspended(sandbox) && sandbox.reason->code == name_of(Requester::move) &&
         !sandbox.suspended_while_paused;
}

void advance(SandboxDraft& draft) {
  const Sandbox& sandbox = draft.sandbox();
  while (is_settled(sandbox.phase) && !sandbox.operations.empty() && !awaits_step(sandbox)) {
    const OperationQueued operation = sandbox.operations.front();
    draft.claim(operation.operation);
    Plan planned = plan(sandbox, operation);
    if (const Error* refusal = planned.error()) {
      draft.settle(operation.operation, OperationFailed{*refusal});
    } else if (planned.value() == sandbox.phase) {
      // From now on it is paused because that was asked for, and so stays paused.
      if (operation.kind == OperationKind::pause_sandbox && !operation.reason &&
          is_paused_for_disk(sandbox)) {
        draft.record(StateReached{Phase::paused});
      }
      succeed(draft, operation);
    } else if (planned.value() == Phase::starting) {
      begin_boot(draft, operation);
    } else {
      draft.record(TransitionBegan{planned.value(), operation.operation});
    }
  }
}

void complete_transition(SandboxDraft& draft, const ReportDone& report) {
  const Sandbox& sandbox = draft.sandbox();
  const OperationQueued operation = sandbox.operations.front();
  if (sandbox.phase == Phase::capturing) return complete_capture(draft, operation, report);
  if (sandbox.phase == Phase::rolling_back) return complete_rollback(draft, operation);

  if (report.provision) draft.record(SandboxProvisioned{*report.provision});
  for (const InheritedProcess& process : report.inherited) {
    draft.tell_session(
        process.session,
        {SessionCreated{sandbox.tenant, sandbox.id, process.command, process.inheritance},
         SessionStarting{sandbox.incarnation, process.command.accepts_input},
         SessionStarted{process.inheritance.pid}});
  }
  if (sandbox.phase == Phase::deleting) drop_unpinned_steps(draft);
  const bool is_new = sandbox.phase == Phase::creating || sandbox.phase == Phase::starting;
  draft.record(StateReached{destination_of(sandbox.phase), reason_for(sandbox, operation)});
  if (is_new) end_step(draft, {StepTrigger::start});
  if (sandbox.phase == Phase::deleted) return draft.settle_all(draft.success());
  if (sandbox.phase == Phase::stopped && operation.restart) return begin_boot(draft, operation);
  succeed(draft, operation);
}

void abandon_transition(SandboxDraft& draft, const Error& error) {
  const Sandbox& sandbox = draft.sandbox();
  const OperationQueued operation = sandbox.operations.front();
  if (wakes_after_rollback(sandbox)) {
    draft.record(StateReached{
        sandbox.origin,
        Reason{"wake_failed", "it could not be woken after a rollback: " + error.message}});
    return draft.settle(operation.operation, draft.success());
  }
  StateReached reached{sandbox.origin, sandbox.reason};
  if (sandbox.phase == Phase::creating) {
    reached = {Phase::failed, reason_from(error, "create_failed")};
  } else if (sandbox.phase == Phase::restoring && is_system_requester(operation.by)) {
    // With no reason, every later start would try again, and could take another sandbox's room.
    reached.reason = {"wake_failed",
                      "it could not be woken after a restart or a move: " + error.message};
  }
  Error told = error;
  if (sandbox.phase == Phase::capturing && !operation.undo.empty()) {
    told.message = "the present could not be kept as a step, as " + told.message +
                   "; to give it up, rewind with discard";
  }
  if (sandbox.phase == Phase::starting && operation.restart)
    told.message += "; it has been stopped, and its memory is gone";
  draft.record(reached);
  draft.settle(operation.operation, OperationFailed{told});
}

void record_death(SandboxDraft& draft, const Reason& reason) {
  const bool in_transition = !is_settled(draft.sandbox().phase);
  const bool was_rolled_back = wakes_after_rollback(draft.sandbox());
  draft.record(StateReached{
      code_in<Death>(reason) == Death::vm_lost ? Phase::stopped : Phase::failed, reason});
  if (!in_transition) return;
  const std::string operation = draft.sandbox().operations.front().operation;
  if (was_rolled_back) return draft.settle(operation, draft.success());
  draft.settle(operation, OperationFailed{failure_from(reason).error()});
}

}  // namespace airlock
