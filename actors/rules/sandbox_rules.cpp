#include "actors/rules/sandbox_rules.hpp"

#include "actors/rules/sandbox_draft.hpp"

namespace airlock {
namespace {

using Refusal = std::optional<Error>;

Refusal consider(SandboxDraft& draft, const CreateSandbox& create) {
  if (draft.sandbox().phase != SandboxPhase::absent) {
    return Error{Errc::conflict, "the sandbox exists already"};
  }
  draft.record(create.created);
  draft.enqueue(create.operation, OperationKind::create_sandbox);
  draft.claim(create.operation);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const RequestOperation& request) {
  const Sandbox& sandbox = draft.sandbox();
  if (!sandbox.exists()) return no_such_sandbox(sandbox.id);
  if (request.kind != OperationKind::delete_sandbox) {
    return Error{Errc::conflict, "the sandbox exists already"};
  }
  if (sandbox.phase != SandboxPhase::deleting) {
    draft.settle_all(OperationCanceled{
        {Errc::conflict, "the sandbox was deleted first", {{"reason", "sandbox_deleted"}}}});
    draft.record(SandboxDeleting{});
  }
  if (sandbox.operations.size() >= operations_per_sandbox_max) {
    return Error{Errc::rate_limited, "too many operations are waiting on this sandbox"};
  }
  draft.enqueue(request.operation, request.kind);
  draft.claim(request.operation);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const AdmitSession& admit) {
  if (!draft.sandbox().exists()) return no_such_sandbox(draft.sandbox().id);
  if (!runs_or_will_run(draft.sandbox())) return sandbox_not_running(draft.sandbox());
  draft.open_session(admit.session, admit.command);
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ReportProvisioned& report) {
  if (draft.sandbox().phase != SandboxPhase::creating) return std::nullopt;
  draft.record(SandboxProvisioned{report.provision});
  draft.settle_all(draft.success());
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ReportFailure& report) {
  if (!runs_or_will_run(draft.sandbox())) return std::nullopt;
  draft.record(SandboxFailed{report.reason});
  draft.settle_all(
      OperationFailed{{report.code, report.reason.message, {{"reason", report.reason.code}}}});
  return std::nullopt;
}

Refusal consider(SandboxDraft& draft, const ReportRemoved& /*report*/) {
  if (draft.sandbox().phase != SandboxPhase::deleting) return std::nullopt;
  draft.record(SandboxDeleted{});
  draft.settle_all(draft.success());
  return std::nullopt;
}

}  // namespace

Result<Decision<Sandbox>> decide(const Sandbox& sandbox, const SandboxCommand& command,
                                 Instant now) {
  SandboxDraft draft(sandbox, now);
  const Refusal refusal =
      std::visit([&](const auto& alternative) { return consider(draft, alternative); }, command);
  if (refusal) return *refusal;
  return std::move(draft).finish();
}

Error no_such_sandbox(const std::string& id) {
  return {Errc::not_found, "there is no sandbox " + id};
}

Error sandbox_not_running(const Sandbox& sandbox) {
  const std::string state = name_of(sandbox.phase);
  return {Errc::conflict,
          "the sandbox is " + state + ", not running",
          {{"reason", "sandbox_not_running"}, {"state", state}}};
}

bool runs_or_will_run(const Sandbox& sandbox) {
  return sandbox.phase == SandboxPhase::creating || sandbox.phase == SandboxPhase::running;
}

std::optional<Reason> end_of_incarnation(const Sandbox& sandbox, const std::string& incarnation) {
  if (runs_or_will_run(sandbox) && sandbox.incarnation == incarnation) return std::nullopt;
  return sandbox.reason.value_or(Reason{"sandbox_deleted", "the sandbox was deleted"});
}

}  // namespace airlock
