#include "actors/rules/sandbox_rules.hpp"

#include <catch2/catch.hpp>

#include "actors/rules/operation_rules.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

/// The sandbox's facts, then what each other entity is told; or the refusal's code.
std::string outcome_of(Result<Decision<Sandbox>> decided) {
  if (const Error* refusal = decided.error()) return name_of(refusal->code);
  std::string text = types_of(decided.value().facts);
  for (const Delegation& delegation : decided.value().delegations) {
    text +=
        "; " + delegation.id + ": " +
        std::visit([](const auto& commands) { return types_of(commands); }, delegation.commands);
  }
  return text;
}

Sandbox sandbox_after(const std::vector<SandboxCommand>& commands) {
  Sandbox sandbox{.id = "sbx_1"};
  for (const SandboxCommand& command : commands) {
    Result<Decision<Sandbox>> decided = decide(sandbox, command, some_time);
    for (const Sandbox::Fact& fact : decided.value().facts) evolve(sandbox, fact, some_time);
  }
  return sandbox;
}

TEST_CASE("a sandbox's rules") {
  const CreateSandbox create{{"ours", {}, "first"}, "create"};
  const RequestOperation remove{"delete", OperationKind::delete_sandbox};
  const RequestOperation remove_again{"again", OperationKind::delete_sandbox};
  const AdmitSession admit{"proc"};
  const ReportProvisioned up;
  const ReportFailure died{.reason = {"vmm_exited", "it died"}};
  const ReportRemoved gone;

  struct Row {
    const char* name;
    std::vector<SandboxCommand> given;
    SandboxCommand when;
    const char* then;
  };
  const std::vector<Row> rows{
      {"create", {}, create, "created operation_queued; create: created claimed"},
      {"create twice", {create}, create, "conflict"},
      {"the VM is up", {create}, up, "provisioned operation_settled; create: completed"},
      {"a repeated report", {create, up}, up, ""},
      {"the VM never starts", {create}, died, "failed operation_settled; create: failed"},
      {"the VM dies", {create, up}, died, "failed"},
      {"delete nothing", {}, remove, "not_found"},
      {"delete", {create, up}, remove, "deleting operation_queued; delete: created claimed"},
      {"delete after a failure",
       {create, died},
       remove,
       "deleting operation_queued; delete: created claimed"},
      {"delete during create",
       {create},
       remove,
       "operation_settled deleting operation_queued; create: canceled; delete: created claimed"},
      {"up too late", {create, remove}, up, ""},
      {"a death during delete", {create, up, remove}, died, ""},
      {"two deletes end together",
       {create, up, remove, remove_again},
       gone,
       "deleted operation_settled operation_settled; delete: completed; again: completed"},
      {"delete the deleted", {create, remove, gone}, remove_again, "not_found"},
      {"a command while creating", {create}, admit, "; proc: created"},
      {"a command while running", {create, up}, admit, "; proc: created"},
      {"a command after a failure", {create, died}, admit, "conflict"},
      {"a command during delete", {create, up, remove}, admit, "conflict"},
      {"a command after delete", {create, remove, gone}, admit, "not_found"},
  };
  for (const Row& row : rows) {
    DYNAMIC_SECTION(row.name) {
      CHECK(outcome_of(decide(sandbox_after(row.given), row.when, some_time)) == row.then);
    }
  }
}

TEST_CASE("an operation is claimed once and ends once") {
  Operation operation{.id = "op_1"};
  const auto tell = [&](const OperationCommand& command) {
    const std::vector<Operation::Fact> facts = decide(operation, command, some_time).value().facts;
    for (const Operation::Fact& fact : facts) evolve(operation, fact, some_time);
    return types_of(facts);
  };
  CHECK(refusal_of([&] { return tell(OperationClaimed{}); }) == "not_found");
  CHECK(tell(OperationCreated{"ours", "sbx_1"}) == "created");
  CHECK(tell(OperationClaimed{}) == "claimed");
  CHECK(tell(OperationClaimed{}).empty());
  CHECK(tell(OperationFailed{}) == "failed");
  CHECK(tell(OperationCompleted{}).empty());
  CHECK(operation.phase == OperationPhase::failed);
}

}  // namespace
}  // namespace airlock::testing
