#include "actors/rules/sandbox_rules.hpp"

#include "actors/rules/transitions.hpp"
#include "events/idle_deadlines.hpp"

namespace airlock {
namespace {

using Refusal = std::optional<Error>;

Refusal consider(SandboxDraft& draft, const CreateSandbox& create) {
  if (draft.sandbox().phase != SandboxPhase::absent) {
    return Error{Errc::conflict, "the sandbox exists already"};
  }
  draft.record(create.created);
  draft.enqueue({.operation = create.operation,
                 .kind = OperationKind::create_sandbox,
                 .cleanup = create.cleanup});
  draft.claim(create.operation);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const RequestOperation& request) {
  const Sandbox& sandbox = draft.sandbox();
  const OperationQueued& operation = request.operation;
  const bool deletes = operation.kind == OperationKind::delete_sandbox;
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  if (deletes && sandbox.phase != SandboxPhase::deleting) {
    draft.record(TransitionBegan{SandboxPhase::deleting, operation.operation});
    draft.settle_all(OperationCanceled{
        {Errc::conflict, "the sandbox was deleted first", {{"reason", "sandbox_deleted"}}}});
  }
  if (sandbox.operations.size() >= operations_per_sandbox_max &&
      operation.by == Requester::client) {
    return Error{Errc::rate_limited, "too many operations are waiting on this sandbox"};
  }
  draft.enqueue(operation);
  if (sandbox.phase == SandboxPhase::deleting) {
    draft.claim(operation.operation);
    if (!deletes) draft.settle(operation.operation, OperationFailed{sandbox_not_running(sandbox)});
  }
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const UpdateSandbox& update) {
  if (!draft.sandbox().exists()) return no_such_sandbox(draft.sandbox().id);
  draft.record(update.changes);
  draft.complete_at_once(update.operation, OperationKind::update_sandbox);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const SetIdleTimeout& request) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  if (sandbox.phase == SandboxPhase::failed || sandbox.phase == SandboxPhase::deleting) {
    return Error{Errc::failed_precondition, "the sandbox is " + name_of(sandbox.phase)};
  }
  IdlePolicy policy = sandbox.spec.policy;
  if (policy.plain_timeout() == nullptr) {
    return Error{Errc::failed_precondition,
                 "the sandbox's policy is not a plain idle timeout; update auto_lifecycle instead"};
  }
  policy.stages[0].after_ms = request.timeout.count();
  return consider(draft, UpdateSandbox{request.operation, {.policy = policy}});
}

Refusal consider(SandboxDraft& draft, const SetTimeout& request) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  if (!is_running(sandbox)) return sandbox_not_running(sandbox);
  const bool extends = sandbox.deadline && draft.now() + request.timeout > sandbox.deadline->at;
  if (extends || !request.only_extends) draft.record(TimeoutSet{request.timeout.count()});
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const RetentionSet& request) {
  if (!draft.sandbox().exists()) return no_such_sandbox(draft.sandbox().id);
  draft.record(request);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ConnectSandbox& connect) {
  const Sandbox& sandbox = draft.sandbox();
  if (!is_visible(sandbox)) return no_such_sandbox(sandbox.id);
  const bool boots = !is_running(sandbox) && (has_lost_memory(sandbox) || !connect.keeps_memory);
  if (connect.size.over(sandbox.provision->size) != sandbox.provision->size) {
    if (!boots) {
      return Error{Errc::failed_precondition,
                   "a sandbox that keeps its memory keeps its size",
                   {{"reason", "size_needs_boot"}}};
    }
    draft.record(SandboxUpdated{.size = connect.size});
  }
  if (is_running(sandbox)) return consider(draft, SetTimeout{connect.timeout, true});

  OperationQueued operation{.operation = connect.operation,
                            .kind = OperationKind::wake_sandbox,
                            .timeout_ms = connect.timeout.count()};
  if (boots) {
    operation.kind = OperationKind::start_sandbox;
    operation.incarnation = connect.incarnation;
    const auto reboots = [](const OperationQueued& queued) {
      return queued.restart && queued.kind == OperationKind::start_sandbox;
    };
    operation.restart =
        !has_lost_memory(sandbox) && std::ranges::none_of(sandbox.operations, reboots);
  }
  return consider(draft, RequestOperation{operation});
}

Refusal consider(SandboxDraft& draft, const HaltSandbox& halt) {
  const Sandbox& sandbox = draft.sandbox();
  if (!is_visible(sandbox)) return no_such_sandbox(sandbox.id);
  if (runs_or_will_run(sandbox)) {
    const auto kind =
        halt.keeps_memory ? OperationKind::suspend_sandbox : OperationKind::stop_sandbox;
    return consider(draft, RequestOperation{{halt.operation, kind}});
  }
  if (!sandbox.deadline || sandbox.deadline->is_retention || !is_settled(sandbox.phase)) {
    return Error{Errc::conflict, "the sandbox is paused already"};
  }
  draft.record(RetentionSet{sandbox.spec.lifetime.retention_ms});
  return std::nullopt;
}

bool is_or_will_be_asleep(const Sandbox& sandbox) {
  using enum SandboxPhase;
  const SandboxPhase phase = sandbox.phase == capturing ? sandbox.origin : sandbox.phase;
  return phase == pausing || phase == paused || phase == suspending || phase == suspended;
}

Refusal consider(SandboxDraft& draft, const UseSandbox& use) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  const bool needs_waking = !runs_or_will_run(sandbox);
  if (needs_waking &&
      !(is_or_will_be_asleep(sandbox) && wakes_on(sandbox.spec.policy, use.activity))) {
    return sandbox_not_running(sandbox);
  }
  if (is_worth_recording(sandbox, use.activity, draft.now()))
    draft.record(SandboxUsed{use.activity});
  if (!needs_waking) return std::nullopt;
  return consider(draft, RequestOperation{{use.wake_operation, OperationKind::wake_sandbox}});
}

Refusal consider(SandboxDraft& draft, const PortChanged& change) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  const auto known = std::ranges::find(sandbox.ports, change.port, &Exposure::port);
  if (known == sandbox.ports.end() && sandbox.ports.size() >= ports_per_sandbox_max) {
    return Error{Errc::failed_precondition, "a sandbox can expose at most 256 different ports"};
  }
  // Links and connections last until the port changes, so a repeat must not count as a change.
  const bool repeats = known != sandbox.ports.end() && known->open == change.open &&
                       change.is_public.value_or(known->is_public) == known->is_public;
  if (!repeats) draft.record(change);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const AdmitSession& admit) {
  const Activity activity = admit.target ? Activity::access : Activity::command;
  if (Refusal refusal = consider(draft, UseSandbox{activity, admit.wake_operation})) return refusal;
  if (admit.target && admit.target->port != 0) {
    if (Refusal refusal = consider(draft, PortChanged{admit.target->port, true})) return refusal;
  }
  const Sandbox& sandbox = draft.sandbox();
  std::vector<SessionCommand> commands{SessionCreated{sandbox.tenant, sandbox.id, admit.command,
                                                      std::nullopt, admit.kind, admit.target}};
  if (admit.start && sandbox.phase == SandboxPhase::running) {
    commands.emplace_back(SessionStarting{sandbox.incarnation, admit.start->input_open});
  }
  draft.tell_session(admit.session, std::move(commands));
  return std::nullopt;
}

// What has happened belongs in the history, even if a delete has overtaken its report.
template <class Fact>
  requires std::same_as<Fact, FilesAccessed> || std::same_as<Fact, NetworkObserved> ||
           std::same_as<Fact, SideBranchFound>
Refusal consider(SandboxDraft& draft, const Fact& fact) {
  if (draft.sandbox().phase == SandboxPhase::absent) return no_such_sandbox(draft.sandbox().id);
  draft.record(fact);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const DeleteSnapshot& request) {
  const Sandbox& sandbox = draft.sandbox();
  const Snapshot* snapshot = sandbox.snapshot(request.snapshot);
  if (snapshot == nullptr)
    return Error{Errc::not_found, "there is no snapshot " + request.snapshot};
  for (const OperationQueued& operation : sandbox.operations) {
    if (sandbox.snapshot(operation.snapshot) != snapshot) continue;
    return Error{Errc::conflict, "the sandbox is being rolled back to this snapshot"};
  }
  draft.record(SnapshotDeleted{snapshot->id});
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ApplyIdlePolicy& apply) {
  const Sandbox& sandbox = draft.sandbox();
  if (apply.busy_at && sandbox.exists() &&
      *apply.busy_at > std::max(sandbox.accessed_at, sandbox.busy_at)) {
    draft.record(SandboxUsed{.busy_at = apply.busy_at});
  }
  const std::optional<DueAction> due =
      idle_action_due(sandbox, draft.now(), apply.busy_at.has_value());
  if (!due) return std::nullopt;
  return consider(draft, RequestOperation{{apply.operation, due->kind, due->by}});
}

Refusal consider(SandboxDraft& draft, const Revive& revive) {
  const Sandbox& sandbox = draft.sandbox();
  // A crash in the middle of a shutdown leaves the suspend unfinished.
  const bool ran = sandbox.operations.empty()
                       ? is_system_suspended(sandbox) && !sandbox.suspended_while_paused
                       : is_system_requester(sandbox.operations.back().by) &&
                             sandbox.operations.back().kind == OperationKind::suspend_sandbox &&
                             sandbox.origin != SandboxPhase::paused &&
                             sandbox.operations.size() == 1;
  if (!ran) return std::nullopt;
  const bool has_moved = sandbox.reason && sandbox.reason->code == name_of(Requester::move);
  return consider(draft,
                  RequestOperation{{revive.operation, OperationKind::wake_sandbox,
                                    has_moved ? Requester::move : Requester::server_shutdown}});
}

bool serves_transition(const Sandbox& sandbox, std::uint64_t step) {
  return sandbox.step == step && !is_settled(sandbox.phase);
}

Refusal consider(SandboxDraft& draft, const ReportDone& report) {
  if (serves_transition(draft.sandbox(), report.step)) complete_transition(draft, report);
  return std::nullopt;
}

/// Records a failure with `fail`. If that ends a create whose client will never learn the sandbox's
/// id, the same commit begins to delete it.
Refusal fail_and_clean_up(SandboxDraft& draft, const std::function<void()>& fail) {
  const Sandbox& sandbox = draft.sandbox();
  const std::string cleanup =
      sandbox.phase == SandboxPhase::creating ? sandbox.operations.front().cleanup : "";
  fail();
  if (cleanup.empty()) return std::nullopt;
  return consider(draft, RequestOperation{{.operation = cleanup,
                                           .kind = OperationKind::delete_sandbox,
                                           .reason = sandbox.reason}});
}

Refusal consider(SandboxDraft& draft, const ReportAbandoned& report) {
  if (!serves_transition(draft.sandbox(), report.step)) return std::nullopt;
  return fail_and_clean_up(draft, [&] { abandon_transition(draft, report.error); });
}

Refusal consider(SandboxDraft& draft, const ReportDeath& report) {
  if (draft.sandbox().step != report.step) return std::nullopt;
  return fail_and_clean_up(draft, [&] { record_death(draft, report.reason); });
}

}  // namespace

Result<Decision<Sandbox>> decide(const Sandbox& sandbox, const SandboxCommand& command,
                                 Instant now) {
  SandboxDraft draft(sandbox, now);
  const Refusal refusal =
      std::visit([&](const auto& alternative) { return consider(draft, alternative); }, command);
  if (refusal) return *refusal;
  advance(draft);
  return std::move(draft).finish();
}

}  // namespace airlock
