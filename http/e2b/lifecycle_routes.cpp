#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/sandbox_views.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::e2b {
namespace {

Task<Operation> carry_out(const Call& call, OperationRequest asked,
                          std::optional<Idempotency> idempotency = {}) {
  const SandboxRequests& sandboxes = call.core.sandboxes();
  co_return co_await sandboxes.outcome(
      call.caller, co_await sandboxes.request(call.caller, std::move(idempotency),
                                              call.sandbox_id(), std::move(asked)));
}

Task<Sandbox> running_sandbox(const Call& call, Errc otherwise) {
  Sandbox sandbox = co_await visible_sandbox(call);
  if (!is_running(sandbox)) throw Failure(otherwise, "the sandbox is paused; connect to resume it");
  co_return sandbox;
}

Task<Response> kill_sandbox(const Call& call) {
  co_await visible_sandbox(call);
  co_await carry_out(call, {OperationKind::delete_sandbox});
  co_return Response{204};
}

Task<void> resume_sandbox(const Call& call, const Sandbox& sandbox, bool boots) {
  if (boots && !has_lost_memory(sandbox)) co_await carry_out(call, {OperationKind::stop_sandbox});
  co_await carry_out(call, {boots ? OperationKind::start_sandbox : OperationKind::wake_sandbox});
}

Task<Response> connect_to_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"timeout", "memory", "cpuCount", "memoryMB"});
  const Duration timeout = read_timeout(body["timeout"]);
  const RequestedSize size = read_machine_size(body);
  const SandboxRequests& sandboxes = call.core.sandboxes();

  const Sandbox before = co_await visible_sandbox(call);
  const bool resumes = !is_running(before);
  const bool boots = resumes && (has_lost_memory(before) || !read_flag(body["memory"], true));
  if (size.over(before.provision->size) != before.provision->size) {
    if (!boots)
      throw unsupported("Resizing a sandbox that keeps its memory is", "pause it without");
    co_await sandboxes.update(call.caller, std::nullopt, before.id, {.size = size});
  }
  if (resumes) co_await resume_sandbox(call, before, boots);

  // A sandbox that the native API made without a timeout does not get one by being looked at.
  const bool replaces = resumes && before.spec.lifetime.timeout_ms;
  const Sandbox after =
      co_await sandboxes.set_timeout(call.caller, before.id, {timeout, !replaces});
  co_return json_response(resumes ? 201 : 200, describe_connection(call, after));
}

/// One that has died still has its timeout, which would delete what its client wants kept.
Task<Response> keep_halted_sandbox(const Call& call, const Sandbox& sandbox) {
  if (!sandbox.deadline || sandbox.deadline->is_retention || !is_settled(sandbox.phase)) {
    throw Failure(Errc::conflict, "the sandbox is paused already");
  }
  co_await call.core.sandboxes().set_retention(call.caller, sandbox.id,
                                               {sandbox.spec.lifetime.retention_ms});
  co_return Response{204};
}

Task<Response> pause_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"memory", "requireHealthyGuest"});
  const bool keeps_memory = read_flag(body["memory"], true);
  const Sandbox sandbox = co_await visible_sandbox(call);
  if (!runs_or_will_run(sandbox)) co_return co_await keep_halted_sandbox(call, sandbox);
  if (read_flag(body["requireHealthyGuest"], false) &&
      co_await error_from(discard(call.core.guests().usage(call.caller, sandbox.id)))) {
    throw Failure(Errc::not_ready, "the guest does not answer, so the sandbox was left running");
  }
  const auto kind = keeps_memory ? OperationKind::suspend_sandbox : OperationKind::stop_sandbox;
  // The SDKs take 409 to mean that it is paused already.
  if (const std::optional<Error> error = co_await error_from(discard(carry_out(call, {kind})))) {
    co_await running_sandbox(call, Errc::conflict);
    throw Failure(error->code == Errc::conflict ? Errc::operation_failed : error->code,
                  error->message);
  }
  co_return Response{204};
}

Task<Response> move_deadline(const Call& call, const char* field, bool only_extends) {
  const Json json = call.json_body();
  const Duration timeout = read_timeout(Field(json)[field]);
  const Sandbox sandbox = co_await running_sandbox(call, Errc::not_found);
  co_await call.core.sandboxes().set_timeout(call.caller, sandbox.id, {timeout, only_extends});
  co_return Response{204};
}

Task<Response> set_paused_retention(const Call& call) {
  const Json json = call.json_body();
  co_await call.core.sandboxes().set_retention(
      call.caller, call.sandbox_id(), {read_retention_ms(Field(json)["pausedRetentionSeconds"])});
  co_return Response{204};
}

Task<Json> describe_fork(const Call& call, std::string id) {
  const Sandbox child = co_await call.core.guests().find(id);
  if (child.provision) co_return Json{{"sandbox", describe_connection(call, child)}};
  co_await error_from(discard(call.core.sandboxes().request(call.caller, std::nullopt, id,
                                                            {OperationKind::delete_sandbox})));
  const std::string message = child.reason ? child.reason->message : "the fork was killed";
  co_return Json{{"error", {{"code", 500}, {"message", message}}}};
}

Task<Response> fork_and_connect(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"count", "timeout"});
  const OperationRequest asked{
      .kind = OperationKind::fork_sandbox,
      .children = body["count"] ? static_cast<int>(body["count"].integer(INT32_MIN, INT32_MAX)) : 1,
      .children_timeout_ms = read_timeout(body["timeout"]).count()};
  co_await running_sandbox(call, Errc::conflict);

  const Operation fork = co_await carry_out(call, asked, call.idempotency());
  Json forks = Json::array();
  for (const std::string& id : fork.made) forks.push_back(co_await describe_fork(call, id));
  co_return json_response(201, forks);
}

}  // namespace

std::vector<Route> lifecycle_routes() {
  return {{"DELETE", "/sandboxes/{sandbox}", kill_sandbox},
          {"POST", "/sandboxes/{sandbox}/connect", connect_to_sandbox},
          {"POST", "/v2/sandboxes/{sandbox}/connect", connect_to_sandbox},
          {"POST", "/sandboxes/{sandbox}/resume", connect_to_sandbox},
          {"POST", "/sandboxes/{sandbox}/pause", pause_sandbox},
          {"POST", "/sandboxes/{sandbox}/timeout",
           [](const Call& call) { return move_deadline(call, "timeout", false); }},
          {"POST", "/sandboxes/{sandbox}/refreshes",
           [](const Call& call) { return move_deadline(call, "duration", true); }},
          {"PUT", "/sandboxes/{sandbox}/paused-retention", set_paused_retention},
          {"POST", "/sandboxes/{sandbox}/fork", fork_and_connect}};
}

}  // namespace airlock::http::e2b
