#pragma once

#include "actors/rules/decision.hpp"
#include "events/sandbox.hpp"

namespace airlock {

/// A decision about a sandbox as it is put together, and the state that it leads to so far.
/// It keeps the sandbox's queue and the operations' own streams in step.
class SandboxDraft {
 public:
  SandboxDraft(Sandbox sandbox, Instant now) : sandbox_(std::move(sandbox)), now_(now) {}

  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }
  [[nodiscard]] Instant now() const { return now_; }

  void record(Sandbox::Fact fact);
  void enqueue(const OperationQueued& operation);
  /// An operation that needs no effect, and so never enters the queue.
  void complete_at_once(const std::string& operation, OperationKind kind);
  void claim(const std::string& operation);
  /// Takes the operation off the queue, and ends it with `outcome`.
  void settle(std::string operation, OperationCommand outcome);
  void settle_all(const OperationCommand& outcome);
  /// The outcome of an operation that has brought the sandbox to where it is now.
  [[nodiscard]] OperationCompleted success() const { return {name_of(public_phase(sandbox_))}; }
  void tell_session(const std::string& session, std::vector<SessionCommand> commands);

  Decision<Sandbox> finish() && { return std::move(decision_); }

 private:
  void tell_operation(const std::string& operation, OperationCommand command);

  Sandbox sandbox_;
  Instant now_;
  Decision<Sandbox> decision_;
};

}  // namespace airlock
