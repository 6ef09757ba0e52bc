#include "events/operation.hpp"

#include <boost/algorithm/string/erase.hpp>

namespace airlock {
namespace {

void apply(Operation& operation, const OperationCreated& created, Instant at) {
  operation.tenant = created.tenant;
  operation.sandbox = created.sandbox;
  operation.kind = created.kind;
  operation.created_at = at;
}

void apply(Operation& operation, const OperationClaimed& /*claimed*/, Instant at) {
  operation.phase = OperationPhase::running;
  operation.started_at = at;
}

void apply(Operation& operation, const OperationCompleted& completed, Instant at) {
  operation.phase = OperationPhase::succeeded;
  operation.sandbox_state = completed.sandbox_state;
  operation.made = completed.made;
  operation.failed_children = completed.failed_children;
  operation.completed_at = at;
}

void apply(Operation& operation, const OperationFailed& failed, Instant at) {
  operation.phase = OperationPhase::failed;
  operation.error = failed.error;
  operation.completed_at = at;
}

void apply(Operation& operation, const OperationCanceled& canceled, Instant at) {
  operation.phase = OperationPhase::canceled;
  operation.error = canceled.error;
  operation.completed_at = at;
}

}  // namespace

std::string verb_of(OperationKind kind) {
  return boost::erase_first_copy(name_of(kind), "_sandbox");
}

void evolve(Operation& operation, const Operation::Fact& fact, Instant at) {
  std::visit([&](const auto& alternative) { apply(operation, alternative, at); }, fact);
  operation.updated_at = at;
}

}  // namespace airlock
