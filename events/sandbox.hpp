#pragma once

#include "events/event.hpp"
#include "events/exposure.hpp"
#include "events/guest_record.hpp"
#include "events/moves.hpp"
#include "events/network_record.hpp"
#include "events/operation.hpp"
#include "events/sandbox_spec.hpp"
#include "events/steps.hpp"
#include "events/usage.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(SandboxPhase, absent, creating, starting, running, pausing, paused,
                        resuming, suspending, suspended, restoring, stopping, stopped, capturing,
                        rolling_back, failed, deleting, deleted)

using PhaseCounts = std::map<SandboxPhase, std::int64_t>;

BOOST_DEFINE_ENUM_CLASS(Requester, client, idle_policy, server_shutdown, timeout, move,
                        resource_limit)

/// Whether the requester suspends a sandbox only until a server can run it again.
inline bool is_system_requester(Requester by) {
  return by == Requester::server_shutdown || by == Requester::move;
}

struct SandboxCreated {
  static constexpr std::string_view type = "sandbox.created";
  std::string tenant;
  SandboxSpec spec;
  std::string incarnation;
  std::optional<Ancestry> ancestry;
};
BOOST_DESCRIBE_STRUCT(SandboxCreated, (), (tenant, spec, incarnation, ancestry))

/// What sets a child of a fork apart from its parent.
struct ChildSettings {
  std::optional<std::string> name;
  Json metadata = Json::object();  ///< Laid over the parent's.
};
BOOST_DESCRIBE_STRUCT(ChildSettings, (), (name, metadata))

struct OperationQueued {
  static constexpr std::string_view type = "sandbox.operation_queued";
  std::string operation;
  OperationKind kind{};
  Requester by = Requester::client;
  std::string incarnation;            ///< The one that a start or a rollback begins.
  std::vector<std::string> children;  ///< Of a fork.
  std::string snapshot;  ///< The id that a checkpoint makes; the id or label that a rollback wants.
  std::optional<std::string> label;  ///< Of a checkpoint.
  /// Whether a rollback wakes the sandbox, or a start first stops one that still has its memory.
  bool restart = false;
  std::optional<std::string> snapshot_name;
  std::optional<std::int64_t> children_timeout_ms;  ///< Empty: that of their parent.
  bool keeps_environment = false;  ///< Whether a checkpoint gets a copy of the variables.
  /// Set if the server imposes it, because of the disk or the memory that the sandbox takes.
  std::optional<Reason> reason;

  /// Once a wake or a start has succeeded, this replaces the timeout of a sandbox that has one.
  std::optional<std::int64_t> timeout_ms;

  /// Of a create: the id of the delete that follows if it fails. Empty: the sandbox is kept.
  std::string cleanup;
  bool deletes_failed_children = false;  ///< Whether a fork gives its children a `cleanup`.

  /// The step that a fork copies, or that a rollback wants instead of a `snapshot`.
  std::optional<std::uint64_t> step;
  /// Of a rollback: the image in which it first keeps the present, as a step. Empty: it does not.
  std::string undo;
  bool disk_only = false;  ///< A fork of a step, or a rollback, boots the image's disk.
  std::optional<bool> children_take_steps;  ///< Empty: as their parent does.

  std::vector<ChildSettings> child_settings;     ///< One for each child, or none.
  std::optional<std::int64_t> children_hard_ms;  ///< Their lifetime. Empty: that of their parent.
  /// The secret store has the children's own variables, under the operation's id.
  bool sets_variables = false;
  bool children_only_read_volumes = false;
};
BOOST_DESCRIBE_STRUCT(OperationQueued, (),
                      (operation, kind, by, incarnation, children, snapshot, label, restart,
                       snapshot_name, children_timeout_ms, keeps_environment, reason, timeout_ms,
                       cleanup, deletes_failed_children, step, undo, disk_only, children_take_steps,
                       child_settings, children_hard_ms, sets_variables,
                       children_only_read_volumes))

struct OperationSettled {
  static constexpr std::string_view type = "sandbox.operation_settled";
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(OperationSettled, (), (operation))

/// The intent: durable before the VM is touched.
struct TransitionBegan {
  static constexpr std::string_view type = "sandbox.transition_began";
  SandboxPhase state{};
  std::string operation;
};
BOOST_DESCRIBE_STRUCT(TransitionBegan, (), (state, operation))

/// The outcome, or a death that nobody asked for.
struct StateReached {
  static constexpr std::string_view type = "sandbox.state_reached";
  SandboxPhase state{};
  std::optional<Reason> reason;
};
BOOST_DESCRIBE_STRUCT(StateReached, (), (state, reason))

struct SandboxProvisioned {
  static constexpr std::string_view type = "sandbox.provisioned";
  Provision provision;
};
BOOST_DESCRIBE_STRUCT(SandboxProvisioned, (), (provision))

struct IncarnationBegan {
  static constexpr std::string_view type = "sandbox.incarnation_began";
  std::string incarnation;
  std::optional<std::string> snapshot;  ///< What it was rolled back to. Otherwise it boots.
  bool disk_only = false;               ///< It boots from the disk of that snapshot.
  bool is_recovered = false;  ///< It does not boot, but has the memory that a lost node uploaded.
};
BOOST_DESCRIBE_STRUCT(IncarnationBegan, (), (incarnation, snapshot, disk_only, is_recovered))

/// An empty field leaves that setting as it is.
struct SandboxUpdated {
  static constexpr std::string_view type = "sandbox.updated";
  std::optional<Json> metadata;
  RequestedSize size;
  std::optional<IdlePolicy> policy;
  std::optional<NetworkPolicy> network;
  bool inherits_network = false;  ///< It goes back to the template's policy.
  std::optional<std::vector<AttachedSecret>> secrets;
};
BOOST_DESCRIBE_STRUCT(SandboxUpdated, (),
                      (metadata, size, policy, network, inherits_network, secrets))

struct SandboxUsed {
  static constexpr std::string_view type = "sandbox.used";
  Activity activity{};
  std::optional<Instant> busy_at;  ///< If set, no client used it: its guest was at work then.
};
BOOST_DESCRIBE_STRUCT(SandboxUsed, (), (activity, busy_at))

struct SnapshotTaken {
  static constexpr std::string_view type = "sandbox.snapshot_taken";
  Snapshot snapshot;
};
BOOST_DESCRIBE_STRUCT(SnapshotTaken, (), (snapshot))

struct SnapshotDeleted {
  static constexpr std::string_view type = "sandbox.snapshot_deleted";
  std::string snapshot;
};
BOOST_DESCRIBE_STRUCT(SnapshotDeleted, (), (snapshot))

/// A client has read or changed files. Their content is not recorded.
struct FilesAccessed {
  static constexpr std::string_view type = "sandbox.files_accessed";
  std::string verb;
  std::vector<std::string> paths;
  std::string user;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> steps;  ///< Those whose files were read, in place of the guest's.
};
BOOST_DESCRIBE_STRUCT(FilesAccessed, (), (verb, paths, user, bytes, steps))

struct Sandbox {
  using Fact =
      std::variant<SandboxCreated, OperationQueued, OperationSettled, TransitionBegan, StateReached,
                   SandboxProvisioned, IncarnationBegan, SandboxUpdated, SandboxUsed, SnapshotTaken,
                   SnapshotDeleted, PortChanged, FilesAccessed, NetworkObserved, TimeoutSet,
                   RetentionSet, SandboxMoved, SideBranchFound, StepDue, StepTaken, StepSkipped,
                   StepPinned, StepsDropped, StepPolicySet, RecordExtended, RecordInterrupted,
                   RecordErased, UsageMeasured>;

  std::string id;
  std::string tenant;
  SandboxSpec spec;
  std::optional<Ancestry> ancestry;
  std::optional<Provision> provision;  ///< Set once it has a disk of its own.

  SandboxPhase phase = SandboxPhase::absent;
  SandboxPhase origin = SandboxPhase::absent;  ///< Where the transition in progress started.
  bool suspended_while_paused = false;
  std::uint64_t step = 0;                   ///< Counts changes of phase. It is none of its `steps`.
  std::optional<Reason> reason;             ///< Why it does not run, if no client asked for that.
  std::vector<OperationQueued> operations;  ///< Unfinished. A transition serves the first.

  std::string incarnation;  ///< Names one unbroken life of the guest's memory.
  bool inherits = false;    ///< The incarnation may have processes that have no session yet.
  Reason incarnation_end;   ///< Why the latest incarnation to end did so.

  std::vector<Snapshot> snapshots;  ///< Oldest first.
  Steps steps;
  GuestRecord record;
  SandboxUsage usage;
  std::vector<Exposure> ports;
  Instant accessed_at;
  Instant commanded_at;
  Instant busy_at;  ///< Recorded only when it puts off an idle stage.
  std::optional<Instant> policy_failed_at;
  std::optional<Deadline> deadline;  ///< Of its lifetime.
  std::optional<Loss> loss;          ///< The latest loss of data with a node.
  Instant created_at;
  Instant updated_at;

  [[nodiscard]] bool exists() const {
    return phase != SandboxPhase::absent && phase != SandboxPhase::deleted;
  }
  /// Finds one of its snapshots by id or label. Null if there is none.
  [[nodiscard]] const Snapshot* snapshot(std::string_view name) const;

  /// Its stored images are its snapshots and its steps.
  [[nodiscard]] std::vector<Snapshot> images() const;
  [[nodiscard]] std::optional<Snapshot> image(std::string_view name) const;
  [[nodiscard]] bool has_image(std::string_view name) const {
    return snapshot(name) != nullptr || steps.with_image(name) != nullptr;
  }
  [[nodiscard]] Snapshot image_of(const Step& kept) const;
  /// The image that a rollback or a fork starts from, if it names one that exists.
  [[nodiscard]] std::optional<Snapshot> source_of(const OperationQueued& operation) const;
};
BOOST_DESCRIBE_STRUCT(Sandbox, (),
                      (id, tenant, spec, ancestry, provision, phase, origin, suspended_while_paused,
                       step, reason, operations, incarnation, inherits, incarnation_end, snapshots,
                       steps, ports, accessed_at, commanded_at, busy_at, policy_failed_at, deadline,
                       loss, created_at, updated_at, record, usage))

void evolve(Sandbox& sandbox, const Sandbox::Fact& fact, Instant at);

/// The state as clients know it: SPACE has no names for `capturing` and `rolling_back`.
SandboxPhase public_phase(const Sandbox& sandbox);

}  // namespace airlock
