#include "actors/rules/sandbox_rules.hpp"

#include "actors/rules/step_rules.hpp"
#include "actors/rules/transitions.hpp"
#include "events/idle_deadlines.hpp"

namespace airlock {
namespace {

using Refusal = std::optional<Error>;

constexpr std::size_t step_subject_bytes_max = 256;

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

void change_step_policy(SandboxDraft& draft, const StepChanges& changes) {
  const StepPolicy before = draft.sandbox().spec.steps;
  if (changes.over(before) == before) return;
  draft.record(StepPolicySet{changes.over(before)});
  if (!before.follows_work) end_step(draft, {StepTrigger::start});
  if (before.interval_ms == 0) end_step(draft, {StepTrigger::interval});
}

Refusal consider(SandboxDraft& draft, const SetSnapshotInterval& request) {
  if (!draft.sandbox().exists()) return no_such_sandbox(draft.sandbox().id);
  change_step_policy(draft, {.interval_ms = request.interval.count()});
  draft.complete_at_once(request.operation, request.interval > Duration::zero()
                                                ? OperationKind::enable_sandbox_snapshots
                                                : OperationKind::disable_sandbox_snapshots);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const UpdateSandbox& update) {
  if (!draft.sandbox().exists()) return no_such_sandbox(draft.sandbox().id);
  draft.record(update.changes);
  change_step_policy(draft, update.steps);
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
  if (!sandbox.deadline || sandbox.deadline->is_retention || !has_settled(sandbox)) {
    return Error{Errc::conflict, "the sandbox is paused already"};
  }
  draft.record(RetentionSet{sandbox.spec.lifetime.retention_ms});
  return std::nullopt;
}

bool is_or_will_be_asleep(const Sandbox& sandbox) {
  using enum SandboxPhase;
  const SandboxPhase phase = sandbox.phase == capturing ? sandbox.origin : sandbox.phase;
  return phase == pausing || phase == paused || phase == suspending || phase == suspended ||
         waits_to_begin(sandbox, OperationKind::pause_sandbox) ||
         waits_to_begin(sandbox, OperationKind::suspend_sandbox);
}

Refusal consider(SandboxDraft& draft, const UseSandbox& use) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  const bool needs_waking = !runs_or_will_run(sandbox);
  // Old memory can repeat a push or a payment, so only a request for that wakes it.
  if (needs_waking && sandbox.reason && sandbox.reason->code == node_lost &&
      !sandbox.spec.wakes_after_loss) {
    Error refusal = sandbox_not_running(sandbox);
    refusal.message = sandbox.reason->message;
    return refusal;
  }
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
  if (admit.start && sandbox.phase == SandboxPhase::running && has_settled(sandbox)) {
    commands.emplace_back(SessionStarting{sandbox.incarnation, admit.start->input_open});
  }
  draft.tell_session(admit.session, std::move(commands));
  return std::nullopt;
}

void end_step_if_changed(SandboxDraft& draft, const FilesAccessed& access) {
  constexpr std::array changing{"write", "write_tar", "mkdir", "rename", "remove"};
  if (std::ranges::count(changing, access.verb) == 0) return;
  const bool shows_path = !access.paths.empty() && access.paths[0].size() <= step_subject_bytes_max;
  end_step(draft, {StepTrigger::files, shows_path ? access.paths[0] : ""});
}

// What has happened belongs in the history, even if a delete has overtaken its report.
template <class Fact>
  requires std::same_as<Fact, FilesAccessed> || std::same_as<Fact, NetworkObserved> ||
           std::same_as<Fact, SideBranchFound> || std::same_as<Fact, RecordInterrupted>
Refusal consider(SandboxDraft& draft, const Fact& fact) {
  if (draft.sandbox().phase == SandboxPhase::absent) return no_such_sandbox(draft.sandbox().id);
  draft.record(fact);
  if constexpr (std::same_as<Fact, FilesAccessed>) end_step_if_changed(draft, fact);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const RecordExtended& extended) {
  if (extended.batch != draft.sandbox().record.batches)
    return Error{Errc::conflict, "the record has been extended meanwhile"};
  draft.record(extended);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const RecordErased& erased) {
  const GuestRecord& record = draft.sandbox().record;
  // A guest that still exists may yet report entries of the source.
  const bool may_have_some = record.bytes > 0 || (erased.source && draft.sandbox().exists());
  if (may_have_some && !record.is_redacted(record.batches, erased.source.value_or("")))
    draft.record(erased);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const DeleteSnapshot& request) {
  const Sandbox& sandbox = draft.sandbox();
  const std::optional<Snapshot> image = sandbox.image(request.snapshot);
  if (!image) return Error{Errc::not_found, "there is no snapshot " + request.snapshot};
  if (is_source_of_operation(sandbox, image->id)) {
    return Error{Errc::conflict,
                 "the sandbox is being rolled back to this snapshot, or forked at it"};
  }
  drop_image(draft, image->id);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const StepCause& cause) {
  end_step(draft, cause);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const EndCommand& end) {
  draft.tell_session(end.session, {end.exited});
  if (end.incarnation == draft.sandbox().incarnation)
    end_step(draft, {StepTrigger::command, end.session});
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const StepPinned& pin) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists() || sandbox.phase == SandboxPhase::deleting)
    return no_such_sandbox(sandbox.id);
  const Step* step = sandbox.steps.numbered(pin.step);
  if (step == nullptr) return no_such_step(sandbox, pin.step);
  if (step->pinned == pin.pinned) return std::nullopt;
  const auto pinned = std::ranges::count(sandbox.steps.kept, true, &Step::pinned);
  if (pin.pinned && std::cmp_greater_equal(pinned, pinned_steps_max)) {
    return Error{Errc::failed_precondition, "a sandbox can have at most 100 pinned steps"};
  }
  draft.record(pin);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ThinStep& thin) {
  const Step* chosen = step_to_thin(draft.sandbox(), thin.is_short_of_disk);
  if (chosen != nullptr && chosen->number == thin.step)
    draft.record(StepsDropped{{thin.step}, thin.heirs});
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ReportStep& report) {
  if (draft.sandbox().steps.due_through(report.snapshot) == 0) return std::nullopt;
  if (report.skipped) {
    draft.record(StepSkipped{report.snapshot, *report.skipped});
  } else {
    record_step(draft, report.snapshot, report.stored, report.paths_changed, report.next_entry);
  }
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

Refusal consider(SandboxDraft& draft, const UsageMeasured& measured) {
  const Sandbox& sandbox = draft.sandbox();
  if (sandbox.phase == SandboxPhase::absent) return no_such_sandbox(sandbox.id);
  if (measured.totals - sandbox.usage.of_vms.totals != UsageTotals{}) draft.record(measured);
  return std::nullopt;
}

bool serves_transition(const Sandbox& sandbox, std::uint64_t step) {
  return sandbox.step == step && !is_settled(sandbox.phase);
}

Refusal consider(SandboxDraft& draft, const ReportDone& report) {
  if (report.usage) consider(draft, *report.usage);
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
  if (report.usage) consider(draft, *report.usage);
  if (!serves_transition(draft.sandbox(), report.step)) return std::nullopt;
  return fail_and_clean_up(draft, [&] { abandon_transition(draft, report.error); });
}

Refusal consider(SandboxDraft& draft, const ReportDeath& report) {
  if (report.usage) consider(draft, *report.usage);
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
