#include "events/sandbox.hpp"

#include "events/session.hpp"

namespace airlock {
namespace {

void apply(Sandbox& sandbox, const SandboxCreated& created, Instant at) {
  if (created.ancestry) {
    for (const std::string& source : created.ancestry->redacted)
      sandbox.record.redacted_batches[source] = GuestRecord::for_good;
  }
  sandbox.tenant = created.tenant;
  sandbox.spec = created.spec;
  sandbox.ancestry = created.ancestry;
  sandbox.incarnation = created.incarnation;
  sandbox.inherits = created.ancestry && !created.ancestry->disk_only;
  sandbox.phase = SandboxPhase::creating;
  sandbox.created_at = sandbox.accessed_at = sandbox.commanded_at = at;
}

void apply(Sandbox& sandbox, const OperationQueued& queued, Instant /*at*/) {
  sandbox.operations.push_back(queued);
  sandbox.steps.awaited = sandbox.steps.due.size();
}

void apply(Sandbox& sandbox, const OperationSettled& settled, Instant /*at*/) {
  std::erase_if(sandbox.operations, [&](const OperationQueued& queued) {
    return queued.operation == settled.operation;
  });
}

/// Empty unless the transition in progress is imposed.
std::optional<Reason> imposed_reason(const Sandbox& sandbox) {
  return sandbox.operations.empty() ? std::nullopt : sandbox.operations.front().reason;
}

void apply(Sandbox& sandbox, const TransitionBegan& began, Instant /*at*/) {
  sandbox.origin = std::exchange(sandbox.phase, began.state);
  ++sandbox.step;
  if (began.state == SandboxPhase::stopping) {
    sandbox.incarnation_end =
        imposed_reason(sandbox).value_or(Reason{"sandbox_stopped", "the sandbox was stopped"});
  } else if (began.state == SandboxPhase::deleting) {
    sandbox.incarnation_end = {"sandbox_deleted", "the sandbox was deleted"};
    sandbox.steps.skip(sandbox.steps.due.size());
  }
}

void begin_retention(Sandbox& sandbox, Instant at) {
  const std::optional<std::int64_t> retention = sandbox.spec.lifetime.retention_ms;
  sandbox.deadline.reset();
  if (retention) sandbox.deadline = {at + Duration(*retention), IdleAction::remove, true};
}

/// After a transition has taken the sandbox out of the phase `left`.
void restart_lifetime(Sandbox& sandbox, SandboxPhase left, Instant at) {
  const Lifetime& lifetime = sandbox.spec.lifetime;
  const bool is_new = left == SandboxPhase::creating;
  if (!is_new && sandbox.phase != SandboxPhase::running) return begin_retention(sandbox, at);

  sandbox.deadline.reset();
  if (!lifetime.timeout_ms) return;
  const Duration timeout(*lifetime.timeout_ms);
  sandbox.deadline = {at + (is_new ? timeout : std::max(timeout, timeout_after_wake_min)),
                      sandbox.provision ? lifetime.action : IdleAction::remove};
}

void apply(Sandbox& sandbox, const StateReached& reached, Instant at) {
  const SandboxPhase left = std::exchange(sandbox.phase, reached.state);
  const bool went_back = reached.state == sandbox.origin;
  ++sandbox.step;
  if (left == SandboxPhase::suspending) {
    sandbox.suspended_while_paused = sandbox.origin == SandboxPhase::paused;
  }
  sandbox.origin = reached.state;
  sandbox.reason = reached.reason;

  const Requester by = sandbox.operations.empty() ? Requester::client : sandbox.operations[0].by;
  const bool by_timer = by == Requester::idle_policy || by == Requester::timeout;
  const bool is_imposed = imposed_reason(sandbox).has_value();
  sandbox.policy_failed_at =
      (by_timer || is_imposed) && went_back ? std::optional(at) : std::nullopt;
  if (reached.state == SandboxPhase::running && !went_back) {
    sandbox.inherits = false;
    // A wake after a server restart does not count as use.
    if (by == Requester::client) sandbox.accessed_at = sandbox.commanded_at = at;
  }
  const bool down = reached.state == SandboxPhase::failed || reached.state == SandboxPhase::stopped;
  const bool was_copied = left == SandboxPhase::capturing && went_back;
  const bool was_lost = !went_back && reached.reason && reached.reason->code == node_lost &&
                        reached.state == SandboxPhase::suspended;
  const bool died =
      was_lost || (down && left != SandboxPhase::stopping && !was_copied && reached.reason);
  if (down) sandbox.steps.skip(sandbox.steps.due.size());
  if (died && down) sandbox.incarnation_end = *reached.reason;

  // Neither a death, nor the server's restart, nor a move, nor a limit gives it more time.
  const bool awaits_wake = reached.reason && reached.reason->code == name_of(Requester::move);
  const bool moved = !went_back && !died && !is_system_requester(by) && !is_imposed && !awaits_wake;
  if (moved || left == SandboxPhase::creating) {
    restart_lifetime(sandbox, left, at);
  } else if (died && sandbox.spec.lifetime.action != IdleAction::remove) {
    begin_retention(sandbox, at);  // Its timeout would only have paused it.
  }
}

void apply(Sandbox& sandbox, const SandboxProvisioned& provisioned, Instant /*at*/) {
  sandbox.provision = provisioned.provision;
}

void apply(Sandbox& sandbox, const IncarnationBegan& began, Instant /*at*/) {
  sandbox.incarnation = began.incarnation;
  sandbox.inherits = began.is_recovered || (began.snapshot && !began.disk_only);
  if (began.is_recovered) {
    sandbox.incarnation_end = {std::string(node_lost), "the sandbox's node was lost"};
    sandbox.suspended_while_paused = false;
    sandbox.steps.skip(sandbox.steps.due.size());
  }
  if (!began.snapshot) return;
  sandbox.incarnation_end = {"rolled_back", "the sandbox was rolled back"};
  sandbox.steps.go_back_to(*began.snapshot);
}

void apply(Sandbox& sandbox, const SandboxUpdated& updated, Instant at) {
  if (updated.metadata) sandbox.spec.metadata = *updated.metadata;
  if (updated.size.vcpu) sandbox.spec.size.vcpu = updated.size.vcpu;
  if (updated.size.memory_mib) sandbox.spec.size.memory_mib = updated.size.memory_mib;
  if (updated.network || updated.inherits_network) sandbox.spec.network = updated.network;
  if (updated.secrets) sandbox.spec.secrets = *updated.secrets;
  if (updated.policy) {
    sandbox.spec.policy = *updated.policy;
    sandbox.accessed_at = sandbox.commanded_at = at;
  }
}

void apply(Sandbox& sandbox, const SandboxUsed& used, Instant at) {
  if (used.busy_at) {
    sandbox.busy_at = *used.busy_at;
    return;
  }
  sandbox.accessed_at = at;
  if (used.activity == Activity::command) sandbox.commanded_at = at;
}

void apply(Sandbox& sandbox, const SnapshotTaken& taken, Instant /*at*/) {
  sandbox.snapshots.push_back(taken.snapshot);
}

void apply(Sandbox& sandbox, const SnapshotDeleted& deleted, Instant /*at*/) {
  std::erase_if(sandbox.snapshots, [&](const Snapshot& one) { return one.id == deleted.snapshot; });
}

void apply(Sandbox& sandbox, const StepDue& due, Instant /*at*/) {
  sandbox.steps.due.push_back(due);
  ++sandbox.steps.ever_due;
}

void apply(Sandbox& sandbox, const StepTaken& taken, Instant /*at*/) {
  sandbox.steps.take(taken.step, sandbox.provision.value());
}

void apply(Sandbox& sandbox, const StepSkipped& skipped, Instant /*at*/) {
  sandbox.steps.skip(sandbox.steps.due_through(skipped.snapshot));
  sandbox.steps.skipped_because = skipped.reason;
}

void apply(Sandbox& sandbox, const StepPinned& pinned, Instant /*at*/) {
  sandbox.steps.pin(pinned);
}

void apply(Sandbox& sandbox, const StepsDropped& dropped, Instant /*at*/) {
  sandbox.steps.drop(dropped);
}

void apply(Sandbox& sandbox, const StepPolicySet& set, Instant /*at*/) {
  sandbox.spec.steps = set.policy;
}

void apply(Sandbox& sandbox, const PortChanged& changed, Instant at) {
  auto port = std::ranges::lower_bound(sandbox.ports, changed.port, {}, &Exposure::port);
  if (port == sandbox.ports.end() || port->port != changed.port) {
    port = sandbox.ports.insert(port, {.port = changed.port, .created_at = at});
  }
  port->is_public = changed.open && changed.is_public.value_or(port->is_public);
  port->open = changed.open;
  port->updated_at = at;
}

void apply(Sandbox& sandbox, const TimeoutSet& set, Instant at) {
  Lifetime& lifetime = sandbox.spec.lifetime;
  if (!lifetime.timeout_ms) lifetime.timeout_ms = set.timeout_ms;
  sandbox.deadline = {at + Duration(set.timeout_ms), lifetime.action};
}

void apply(Sandbox& sandbox, const RetentionSet& set, Instant at) {
  sandbox.spec.lifetime.retention_ms = set.retention_ms;
  const bool runs = sandbox.origin == SandboxPhase::running || !sandbox.provision;
  if (!runs) begin_retention(sandbox, at);
}

void apply(Sandbox& sandbox, const SandboxMoved& moved, Instant /*at*/) {
  if (moved.loss) sandbox.loss = moved.loss;
}

void apply(Sandbox& /*sandbox*/, const SideBranchFound& /*found*/, Instant /*at*/) {}

void apply(Sandbox& /*sandbox*/, const FilesAccessed& /*accessed*/, Instant /*at*/) {}

void apply(Sandbox& sandbox, const NetworkObserved& observed, Instant at) {
  const auto add = [&totals = sandbox.usage.of_network](const auto& row) {
    totals.sent_bytes += static_cast<std::int64_t>(row.sent_bytes);
    totals.received_bytes += static_cast<std::int64_t>(row.received_bytes);
  };
  std::ranges::for_each(observed.attempts, add);
  std::ranges::for_each(observed.other_hosts, add);
  sandbox.usage.book_at(at);
}

void apply(Sandbox& sandbox, const UsageMeasured& measured, Instant /*at*/) {
  sandbox.usage.of_vms = measured;
  sandbox.usage.book_at(measured.since);
}

void apply(Sandbox& sandbox, const RecordExtended& extended, Instant /*at*/) {
  GuestRecord& record = sandbox.record;
  record.batches = extended.batch + 1;
  record.earlier_entries = record.first_number_of(extended.incarnation);
  record.incarnation = extended.incarnation;
  record.until = extended.until;
  record.bytes += extended.bytes;
}

void apply(Sandbox& /*sandbox*/, const RecordInterrupted& /*interrupted*/, Instant /*at*/) {}

void apply(Sandbox& sandbox, const RecordErased& erased, Instant /*at*/) {
  if (erased.source) {
    sandbox.record.redacted_batches[*erased.source] =
        is_session_id(*erased.source) ? GuestRecord::for_good : sandbox.record.batches;
  } else {
    sandbox.record.purged_batches = sandbox.record.batches;
    sandbox.record.bytes = 0;
  }
}

template <class... Facts>
bool holds_one_of(const Sandbox::Fact& fact) {
  return (std::holds_alternative<Facts>(fact) || ...);
}

}  // namespace

const Snapshot* Sandbox::snapshot(std::string_view name) const {
  const auto found = std::ranges::find_if(
      snapshots, [&](const Snapshot& one) { return one.id == name || one.label == name; });
  return found == snapshots.end() ? nullptr : &*found;
}

Snapshot Sandbox::image_of(const Step& kept) const {
  StepImage about{kept.number, kept.disk_only};
  if (kept.is_periodic) about.tier = RetentionTier::periodic;
  if (kept.pinned) about.tier = RetentionTier::pinned;
  return {.id = kept.snapshot,
          .sandbox = id,
          .template_reference = spec.template_reference,
          .provision = steps.provision_of(kept),
          .created_at = kept.taken_at,
          .bytes = kept.bytes,
          .step = about};
}

std::vector<Snapshot> Sandbox::images() const {
  std::vector<Snapshot> all = snapshots;
  for (const Step& kept : steps.kept) all.push_back(image_of(kept));
  return all;
}

std::optional<Snapshot> Sandbox::image(std::string_view name) const {
  if (const Snapshot* found = snapshot(name)) return *found;
  const Step* kept = steps.with_image(name);
  return kept != nullptr ? std::optional(image_of(*kept)) : std::nullopt;
}

std::optional<Snapshot> Sandbox::source_of(const OperationQueued& operation) const {
  if (const Step* kept = steps.numbered(operation.step)) return image_of(*kept);
  const bool names_one = operation.kind == OperationKind::rollback_sandbox && !operation.step;
  return names_one ? image(operation.snapshot) : std::nullopt;
}

void evolve(Sandbox& sandbox, const Sandbox::Fact& fact, Instant at) {
  std::visit([&](const auto& alternative) { apply(sandbox, alternative, at); }, fact);
  if (!holds_one_of<SandboxUsed, FilesAccessed, NetworkObserved, SideBranchFound, StepDue,
                    StepTaken, RecordExtended, RecordInterrupted, RecordErased, UsageMeasured>(
          fact)) {
    sandbox.updated_at = at;
  }
}

SandboxPhase public_phase(const Sandbox& sandbox) {
  if (sandbox.phase == SandboxPhase::rolling_back) return SandboxPhase::restoring;
  if (sandbox.phase != SandboxPhase::capturing) return sandbox.phase;
  // Replay can stop between the events of one append, where a delete has emptied the queue.
  if (sandbox.operations.empty()) return SandboxPhase::suspending;
  const OperationKind kind = sandbox.operations.front().kind;
  if (kind == OperationKind::rollback_sandbox) return SandboxPhase::restoring;
  return kind == OperationKind::fork_sandbox ? sandbox.origin : SandboxPhase::suspending;
}

}  // namespace airlock
