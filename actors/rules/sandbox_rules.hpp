#pragma once

#include "actors/rules/decision.hpp"
#include "events/sandbox.hpp"

namespace airlock {

inline constexpr std::size_t operations_per_sandbox_max = 64;

// What clients ask for.
struct CreateSandbox {
  SandboxCreated created;
  std::string operation;
};
struct RequestOperation {
  std::string operation;
  OperationKind kind{};
};
struct AdmitSession {
  std::string session;
  CommandSpec command;
};

// What effects report. Reports can be late or repeated, and then change nothing.
struct ReportProvisioned {
  Provision provision;
};
struct ReportFailure {
  Errc code = Errc::operation_failed;
  Reason reason;
};
struct ReportRemoved {};

using SandboxCommand = std::variant<CreateSandbox, RequestOperation, AdmitSession,
                                    ReportProvisioned, ReportFailure, ReportRemoved>;

Result<Decision<Sandbox>> decide(const Sandbox& sandbox, const SandboxCommand& command,
                                 Instant now);

Error no_such_sandbox(const std::string& id);

/// The refusal of work that needs the sandbox to be running.
Error sandbox_not_running(const Sandbox& sandbox);

/// Whether the sandbox runs, or will with no further request.
bool runs_or_will_run(const Sandbox& sandbox);

/// Why the processes of `incarnation` are gone for good, if they are.
std::optional<Reason> end_of_incarnation(const Sandbox& sandbox, const std::string& incarnation);

}  // namespace airlock
