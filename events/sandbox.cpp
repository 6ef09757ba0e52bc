#include "events/sandbox.hpp"

namespace airlock {
namespace {

void apply(Sandbox& sandbox, const SandboxCreated& created, Instant at) {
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
  const bool died = down && left != SandboxPhase::stopping && reached.reason;
  if (died) sandbox.incarnation_end = *reached.reason;

  // Neither a death, nor the server's restart, nor a move, nor a limit gives it more time.
  const bool moved = !went_back && !died && !is_system_requester(by) && !is_imposed;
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
  sandbox.inherits = began.snapshot.has_value();
  if (began.snapshot) sandbox.incarnation_end = {"rolled_back", "the sandbox was rolled back"};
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

void apply(Sandbox& /*sandbox*/, const NetworkObserved& /*observed*/, Instant /*at*/) {}

}  // namespace

const Snapshot* Sandbox::snapshot(std::string_view name) const {
  const auto found = std::ranges::find_if(
      snapshots, [&](const Snapshot& one) { return one.id == name || one.label == name; });
  return found == snapshots.end() ? nullptr : &*found;
}

void evolve(Sandbox& sandbox, const Sandbox::Fact& fact, Instant at) {
  std::visit([&](const auto& alternative) { apply(sandbox, alternative, at); }, fact);
  const bool only_tells = std::holds_alternative<SandboxUsed>(fact) ||
                          std::holds_alternative<FilesAccessed>(fact) ||
                          std::holds_alternative<NetworkObserved>(fact) ||
                          std::holds_alternative<SideBranchFound>(fact);
  if (!only_tells) sandbox.updated_at = at;
}

SandboxPhase public_phase(const Sandbox& sandbox) {
  if (sandbox.phase == SandboxPhase::rolling_back) return SandboxPhase::restoring;
  if (sandbox.phase != SandboxPhase::capturing) return sandbox.phase;
  // Replay can stop between the events of one append, where a delete has emptied the queue.
  const bool forks =
      !sandbox.operations.empty() && sandbox.operations.front().kind == OperationKind::fork_sandbox;
  return forks ? sandbox.origin : SandboxPhase::suspending;
}

}  // namespace airlock
