#include "events/sandbox.hpp"

namespace airlock {
namespace {

void apply(Sandbox& sandbox, const SandboxCreated& created) {
  sandbox.tenant = created.tenant;
  sandbox.spec = created.spec;
  sandbox.incarnation = created.incarnation;
  sandbox.phase = SandboxPhase::creating;
}

void apply(Sandbox& sandbox, const OperationQueued& queued) {
  sandbox.operations.push_back(queued);
}

void apply(Sandbox& sandbox, const OperationSettled& settled) {
  std::erase_if(sandbox.operations, [&](const OperationQueued& queued) {
    return queued.operation == settled.operation;
  });
}

void apply(Sandbox& sandbox, const SandboxProvisioned& provisioned) {
  sandbox.provision = provisioned.provision;
  sandbox.phase = SandboxPhase::running;
}

void apply(Sandbox& sandbox, const SandboxFailed& failed) {
  sandbox.reason = failed.reason;
  sandbox.phase = SandboxPhase::failed;
}

void apply(Sandbox& sandbox, const SandboxDeleting& /*deleting*/) {
  sandbox.phase = SandboxPhase::deleting;
}

void apply(Sandbox& sandbox, const SandboxDeleted& /*deleted*/) {
  sandbox.phase = SandboxPhase::deleted;
}

}  // namespace

void evolve(Sandbox& sandbox, const Sandbox::Fact& fact, Instant at) {
  if (sandbox.phase == SandboxPhase::absent) sandbox.created_at = at;
  std::visit([&](const auto& alternative) { apply(sandbox, alternative); }, fact);
  sandbox.updated_at = at;
}

}  // namespace airlock
