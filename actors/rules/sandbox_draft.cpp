#include "actors/rules/sandbox_draft.hpp"

#include <boost/algorithm/string/join.hpp>

namespace airlock {

void SandboxDraft::record(Sandbox::Fact fact) {
  evolve(sandbox_, fact, now_);
  decision_.facts.push_back(std::move(fact));
}

void SandboxDraft::enqueue(const OperationQueued& operation) {
  record(operation);
  tell_operation(operation.operation,
                 OperationCreated{sandbox_.tenant, sandbox_.id, operation.kind});
}

void SandboxDraft::complete_at_once(const std::string& operation, OperationKind kind) {
  tell_operation(operation, OperationCreated{sandbox_.tenant, sandbox_.id, kind});
  claim(operation);
  tell_operation(operation, success());
}

void SandboxDraft::claim(const std::string& operation) {
  tell_operation(operation, OperationClaimed{});
}

void SandboxDraft::settle(std::string operation, OperationCommand outcome) {
  // A fork that is cut short may have made children, and its caller has to be able to find them.
  const auto queued =
      std::ranges::find(sandbox_.operations, operation, &OperationQueued::operation);
  std::visit(
      [&](auto& fact) {
        if constexpr (requires { fact.error; }) {
          if (!queued->children.empty())
            fact.error.details.push_back({"children", boost::join(queued->children, " ")});
        }
      },
      outcome);
  record(OperationSettled{operation});
  tell_operation(operation, std::move(outcome));
}

void SandboxDraft::settle_all(const OperationCommand& outcome) {
  while (!sandbox_.operations.empty()) settle(sandbox_.operations.front().operation, outcome);
}

void SandboxDraft::tell_session(const std::string& session, std::vector<SessionCommand> commands) {
  decision_.delegations.push_back({session, std::move(commands)});
}

void SandboxDraft::tell_operation(const std::string& operation, OperationCommand command) {
  auto& delegations = decision_.delegations;
  auto found = std::ranges::find(delegations, operation, &Delegation::id);
  if (found == delegations.end()) {
    found = delegations.insert(found, {operation, std::vector<OperationCommand>{}});
  }
  std::get<std::vector<OperationCommand>>(found->commands).push_back(std::move(command));
}

}  // namespace airlock
