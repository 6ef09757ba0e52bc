#pragma once

#include "events/event.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(OperationKind, create_sandbox, delete_sandbox, update_sandbox,
                        pause_sandbox, resume_sandbox, suspend_sandbox, restore_sandbox,
                        wake_sandbox, stop_sandbox, kill_sandbox, start_sandbox, checkpoint_sandbox,
                        rollback_sandbox, fork_sandbox, enable_sandbox_snapshots,
                        disable_sandbox_snapshots)
BOOST_DEFINE_ENUM_CLASS(OperationPhase, queued, running, succeeded, failed, canceled)

/// Such as "pause", or "enable_snapshots".
std::string verb_of(OperationKind kind);

struct OperationCreated {
  static constexpr std::string_view type = "operation.created";
  std::string tenant;
  std::string sandbox;
  OperationKind kind{};
};
BOOST_DESCRIBE_STRUCT(OperationCreated, (), (tenant, sandbox, kind))

struct OperationClaimed {
  static constexpr std::string_view type = "operation.claimed";
};
BOOST_DESCRIBE_STRUCT(OperationClaimed, (), ())

/// A fork's child that never came to run.
struct FailedChild {
  std::string sandbox;
  Reason reason;
};
BOOST_DESCRIBE_STRUCT(FailedChild, (), (sandbox, reason))

struct OperationCompleted {
  static constexpr std::string_view type = "operation.completed";
  std::string sandbox_state;
  std::vector<std::string> made;  ///< A fork's children, or a checkpoint's snapshot.
  std::vector<FailedChild> failed_children;
};
BOOST_DESCRIBE_STRUCT(OperationCompleted, (), (sandbox_state, made, failed_children))

struct OperationFailed {
  static constexpr std::string_view type = "operation.failed";
  Error error;
};
BOOST_DESCRIBE_STRUCT(OperationFailed, (), (error))

struct OperationCanceled {
  static constexpr std::string_view type = "operation.canceled";
  Error error;
};
BOOST_DESCRIBE_STRUCT(OperationCanceled, (), (error))

/// One request to change a sandbox, from its acceptance to its end.
struct Operation {
  using Fact = std::variant<OperationCreated, OperationClaimed, OperationCompleted, OperationFailed,
                            OperationCanceled>;

  std::string id;
  std::string tenant;
  std::string sandbox;  ///< Empty until it exists.
  OperationKind kind{};
  OperationPhase phase = OperationPhase::queued;
  std::string sandbox_state;  ///< Where a successful operation left the sandbox.
  std::vector<std::string> made;
  std::vector<FailedChild> failed_children;
  std::optional<Error> error;
  Instant created_at;
  Instant updated_at;
  std::optional<Instant> started_at;
  std::optional<Instant> completed_at;

  [[nodiscard]] bool exists() const { return !sandbox.empty(); }
  [[nodiscard]] bool ended() const { return completed_at.has_value(); }
};
BOOST_DESCRIBE_STRUCT(Operation, (),
                      (id, tenant, sandbox, kind, phase, sandbox_state, made, failed_children,
                       error, created_at, updated_at, started_at, completed_at))

void evolve(Operation& operation, const Operation::Fact& fact, Instant at);

}  // namespace airlock
