#include "actors/rules/operation_rules.hpp"

namespace airlock {

Result<Decision<Operation>> decide(const Operation& operation, const OperationCommand& command,
                                   Instant /*now*/) {
  const bool creates = std::holds_alternative<OperationCreated>(command);
  if (!operation.exists() && !creates) return Error{Errc::not_found, "there is no such operation"};
  if (operation.exists() && creates) return Error{Errc::conflict, "the operation exists already"};

  const bool claims_again = std::holds_alternative<OperationClaimed>(command) &&
                            operation.phase != OperationPhase::queued;
  if (operation.ended() || claims_again) return Decision<Operation>{};
  return Decision<Operation>{.facts = {command}};
}

}  // namespace airlock
