#pragma once

#include "actors/rules/decision.hpp"
#include "events/sandbox_status.hpp"

namespace airlock {

inline constexpr std::size_t operations_per_sandbox_max = 64;
inline constexpr std::size_t ports_per_sandbox_max = 256;

// Commands that clients and timers send.
struct CreateSandbox {
  SandboxCreated created;
  std::string operation;
  std::string cleanup;  ///< See OperationQueued.
};
struct RequestOperation {
  OperationQueued operation;
};
struct UpdateSandbox {
  std::string operation;
  SandboxUpdated changes;
  StepChanges steps;
};
/// Turns periodic snapshots on or, with no interval, off.
struct SetSnapshotInterval {
  std::string operation;
  Duration interval{};
};
struct SetIdleTimeout {
  std::string operation;
  Duration timeout;
};
/// Moves the deadline of a running sandbox to `timeout` from now.
struct SetTimeout {
  Duration timeout;
  bool only_extends = false;
};

/// Makes the sandbox run, from whatever state, and gives it `timeout` from then on. One that runs
/// already only gets more time, and then there is no operation.
struct ConnectSandbox {
  std::string operation;
  std::string incarnation;  ///< In case it boots.
  Duration timeout;
  RequestedSize size;  ///< Only a boot can change it.
  bool keeps_memory = true;
};

/// Suspends or stops the sandbox, so that it is kept for a later ConnectSandbox. One that has died
/// only loses the timeout that would delete it, and then there is no operation.
struct HaltSandbox {
  std::string operation;
  bool keeps_memory = true;
};

/// Restarts the idle clock. A sandbox that sleeps is woken if its policy says so, or else refuses.
struct UseSandbox {
  Activity activity{};
  std::string wake_operation;
};
struct AdmitSession {
  std::string session;
  CommandSpec command;
  std::string wake_operation;
  SessionKind kind = SessionKind::process;
  std::optional<SessionTarget> target;  ///< A port is opened too.
  std::optional<SessionStart> start;    ///< Begun in the same commit, if the sandbox is running.
};
struct DeleteSnapshot {
  std::string snapshot;
};
/// A command's exit, which commits together with the step that it ends.
struct EndCommand {
  std::string session;
  std::string incarnation;
  SessionExited exited;
};
/// Drops the step for the budget, unless it is no longer the one to go.
struct ThinStep {
  std::uint64_t step = 0;
  std::map<std::uint64_t, std::int64_t> heirs;  ///< See StepsDropped.
  bool is_short_of_disk = false;
};
/// Begins whatever the idle policy or the lifetime calls for by now.
struct ApplyIdlePolicy {
  std::string operation;
  std::optional<Instant> busy_at;  ///< When the guest was last at work, if the sender watches it.
};
/// Wakes the sandbox if it ran until the server's shutdown or a move suspended it.
struct Revive {
  std::string operation;
};

struct InheritedProcess {
  std::string session;
  CommandSpec command;
  Inheritance inheritance;
};

// Commands that report an effect's outcome. Each names its step, so a stale one is ignored.
struct ReportDone {
  std::uint64_t step = 0;
  std::optional<Provision> provision;  ///< If a VM was made or booted.
  std::vector<InheritedProcess> inherited;
  std::optional<StoredBytes> stored;         ///< By a checkpoint, or as a step by a rollback.
  std::vector<FailedChild> failed_children;  ///< Of a fork.
  std::optional<UsageMeasured> usage;        ///< In this and the next two: if the VM has ended.
};
/// The effect failed, and has left the sandbox as it was.
struct ReportAbandoned {
  std::uint64_t step = 0;
  Error error;
  std::optional<UsageMeasured> usage;
};
struct ReportDeath {
  std::uint64_t step = 0;
  Reason reason;
  std::optional<UsageMeasured> usage;
};

/// The outcome of the steps that were due, up to the one with `snapshot`.
struct ReportStep {
  std::string snapshot;
  StoredBytes stored;
  std::optional<Reason> skipped;
  std::optional<std::uint64_t> paths_changed;
  std::uint64_t next_entry = 0;  ///< Of the record, as the guest numbers them.
};

using SandboxCommand =
    std::variant<CreateSandbox, RequestOperation, UpdateSandbox, SetIdleTimeout, SetTimeout,
                 ConnectSandbox, HaltSandbox, RetentionSet, UseSandbox, AdmitSession, PortChanged,
                 FilesAccessed, NetworkObserved, DeleteSnapshot, ApplyIdlePolicy, Revive,
                 SideBranchFound, ReportDone, ReportAbandoned, ReportDeath, SetSnapshotInterval,
                 StepCause, EndCommand, StepPinned, ThinStep, ReportStep, RecordExtended,
                 RecordInterrupted, RecordErased, UsageMeasured>;

Result<Decision<Sandbox>> decide(const Sandbox& sandbox, const SandboxCommand& command,
                                 Instant now);

}  // namespace airlock
