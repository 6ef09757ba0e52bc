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

Task<Response> connect_to_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"timeout", "memory", "cpuCount", "memoryMB", "autoPause"});
  if (read_flag(body["autoPause"], false))
    throw unsupported("Turning autoPause on later is", "set it in the create");
  const ConnectRequest asked{read_timeout(body["timeout"]), read_machine_size(body),
                             read_flag(body["memory"], true)};
  const SandboxRequests& sandboxes = call.core.sandboxes();
  std::optional<Accepted> resuming;
  try {
    resuming = co_await sandboxes.connect(call.caller, call.sandbox_id(), asked);
  } catch (const Failure& failure) {
    if (reason_from(failure.error(), "").code != "size_needs_boot") throw;
    throw unsupported("Resizing a sandbox that keeps its memory is", "pause it without");
  }
  if (resuming) co_await sandboxes.outcome(call.caller, *resuming);
  // Describe the sandbox even if a short timeout has ended it already.
  const Sandbox sandbox = co_await call.core.guests().find(call.sandbox_id());
  co_return json_response(resuming ? 201 : 200, describe_connection(call, sandbox));
}

Task<Response> pause_sandbox(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  refuse_other_members(body, {"memory", "requireHealthyGuest"});
  const bool keeps_memory = read_flag(body["memory"], true);
  if (read_flag(body["requireHealthyGuest"], false) &&
      runs_or_will_run(co_await visible_sandbox(call)) &&
      co_await error_from(discard(call.core.guests().usage(call.caller, call.sandbox_id())))) {
    throw Failure(Errc::not_ready, "the guest does not answer, so the sandbox was left running");
  }
  const SandboxRequests& sandboxes = call.core.sandboxes();
  const std::optional<Accepted> halting =
      co_await sandboxes.halt(call.caller, call.sandbox_id(), keeps_memory);
  if (!halting) co_return Response{204};
  // The SDKs take 409 to mean that it is paused already.
  if (const auto error = co_await error_from(discard(sandboxes.outcome(call.caller, *halting)))) {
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
  co_await call.core.sandboxes().set_timeout(call.caller, sandbox.id, timeout, only_extends);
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
      .children_timeout_ms = read_timeout(body["timeout"]).count(),
      .deletes_failed_children = true};
  co_await visible_sandbox(call);

  const Operation fork = co_await carry_out(call, asked, call.idempotency());
  Json forks = Json::array();
  for (const std::string& id : fork.made) forks.push_back(co_await describe_fork(call, id));
  co_return json_response(201, forks);
}

}  // namespace

std::vector<Route> lifecycle_routes() {
  return {
      {"DELETE", "/sandboxes/{sandbox}", kill_sandbox},
      Route{"POST", "/sandboxes/{sandbox}/connect", connect_to_sandbox}.routed(Routing::wake),
      Route{"POST", "/v2/sandboxes/{sandbox}/connect", connect_to_sandbox}.routed(Routing::wake),
      Route{"POST", "/sandboxes/{sandbox}/resume", connect_to_sandbox}.routed(Routing::wake),
      {"POST", "/sandboxes/{sandbox}/pause", pause_sandbox},
      {"POST", "/sandboxes/{sandbox}/timeout",
       [](const Call& call) { return move_deadline(call, "timeout", false); }},
      {"POST", "/sandboxes/{sandbox}/refreshes",
       [](const Call& call) { return move_deadline(call, "duration", true); }},
      {"PUT", "/sandboxes/{sandbox}/paused-retention", set_paused_retention},
      {"POST", "/sandboxes/{sandbox}/fork", fork_and_connect}};
}

}  // namespace airlock::http::e2b
