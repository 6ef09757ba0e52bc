#include "http/native/representations.hpp"

#include "http/native/idle_policy.hpp"

namespace airlock::http::native {
namespace {

Json condition(const char* type, const char* status, const std::string& reason,
               const std::string& message) {
  return {{"condition_type", type}, {"status", status}, {"reason", reason}, {"message", message}};
}

Json conditions_of(const Sandbox& sandbox) {
  const std::string state = name_of(public_phase(sandbox));
  const bool placed = sandbox.provision.has_value();
  return {condition("ready", state == "running" ? "true" : "false", state,
                    sandbox.reason ? sandbox.reason->message : "the sandbox is " + state),
          condition("network_ready", placed ? "true" : "unknown", placed ? "placed" : "not_placed",
                    "its network policy decides what it can reach")};
}

std::string verb_of(OperationKind kind) {
  const std::string name = name_of(kind);
  return name.substr(0, name.rfind('_'));
}

Json result_of(const Operation& operation) {
  if (operation.phase != OperationPhase::succeeded) return nullptr;
  if (operation.kind == OperationKind::fork_sandbox) {
    Json results = Json::array();
    for (const std::string& child : operation.made) results.push_back({{"sandbox_id", child}});
    return {{"type", "fork"}, {"results", std::move(results)}};
  }
  const bool creates = operation.kind == OperationKind::create_sandbox;
  return {{"type", "sandbox"},
          {"sandbox_id", operation.sandbox},
          {"state", operation.sandbox_state},
          {"action", creates ? Json() : Json(verb_of(operation.kind))},
          {"controller_response",
           operation.made.empty() ? Json() : Json{{"snapshot_id", operation.made[0]}}}};
}

Json terminal_error_of(const Operation& operation) {
  if (!operation.error) return nullptr;
  Json error{{"operation_id", operation.id},
             {"kind", operation.kind},
             {"message", operation.error->message}};
  for (const auto& [key, value] : operation.error->details) error[key] = value;
  return error;
}

const char* session_state(const Session& session) {
  if (session.revoked) return "revoked";
  switch (session.phase) {
    case SessionPhase::absent:
    case SessionPhase::pending: return "pending";
    case SessionPhase::starting: return "attaching";
    case SessionPhase::running: return "open";
    case SessionPhase::exited: return "closed";
    case SessionPhase::failed: return "failed";
  }
  std::abort();
}

Json describe_isolation(const Isolation& isolation) {
  const Json applied_by_measure = isolation;
  Json measures = Json::array();
  for (const auto& [measure, applied] : applied_by_measure.items()) {
    if (applied) measures.push_back(measure);
  }
  return {{"level", isolation.level()}, {"measures", measures}};
}

}  // namespace

Json describe_sandbox(const Sandbox& sandbox) {
  const std::optional<Provision>& got = sandbox.provision;
  const std::optional<Ancestry>& ancestry = sandbox.ancestry;
  Json described{
      {"id", sandbox.id},
      {"name", sandbox.spec.name},
      {"state", public_phase(sandbox)},
      {"state_reason", sandbox.reason},
      {"failure_code", sandbox.phase == SandboxPhase::failed ? Json("runtime_failure") : Json()},
      {"template", sandbox.spec.template_reference},
      {"template_digest", got ? Json(got->template_digest) : Json()},
      {"metadata", sandbox.spec.metadata},
      {"resources", sandbox.spec.size},
      {"machine", got ? Json(got->size) : Json()},
      {"runtime", got ? Json(got->platform.vmm) : Json()},
      {"accel", got ? Json(got->platform.accel) : Json()},
      {"isolation", got ? describe_isolation(got->isolation) : Json()},
      {"conditions", conditions_of(sandbox)},
      {"parent_id", ancestry ? Json(ancestry->parent) : Json()},
      {"snapshot_id", ancestry ? Json(ancestry->snapshot) : Json()},
      {"created_at", sandbox.created_at},
      {"updated_at", sandbox.updated_at}};
  described.update(describe_idle_fields(sandbox));
  return described;
}

Json describe_operation(const Operation& operation) {
  return {
      {"id", operation.id},
      {"kind", operation.kind},
      {"state", operation.phase},
      {"progress_message", operation.error
                               ? operation.error->message
                               : verb_of(operation.kind) + ' ' + name_of(operation.phase)},
      {"target_type", "sandbox"},
      {"target_id", operation.sandbox},
      {"result", result_of(operation)},
      {"terminal_error_code", operation.error ? Json(public_code(operation.error->code)) : Json()},
      {"terminal_error", terminal_error_of(operation)},
      {"created_at", operation.created_at},
      {"updated_at", operation.updated_at},
      {"started_at", operation.started_at},
      {"completed_at", operation.completed_at}};
}

Json describe_operation_event(const Event& event) {
  return {{"operation_id", event.stream},
          {"sequence", event.sequence},
          {"event_type", event.type},
          {"event", event.data},
          {"created_at", event.time}};
}

Json describe_process(const Session& session) {
  Json process{{"process_id", session.id},        {"pid", session.pid},
               {"command", session.command.argv}, {"cwd", session.command.cwd},
               {"user", session.command.user},    {"tag", nullptr}};
  if (!session.end) return process;
  process.update({{"state", "exited"},
                  {"exit_code", session.end->exit_code},
                  {"exit_status", session.end->status},
                  {"ended_at", session.updated_at}});
  if (session.end->signal) process["signal"] = *session.end->signal;
  return process;
}

Json describe_snapshot(const Snapshot& snapshot) {
  return {{"id", snapshot.id},
          {"sandbox_id", snapshot.sandbox},
          {"snapshot_type", "full"},
          {"state", "ready"},
          {"label", snapshot.label},
          {"retention_tier", nullptr},
          {"size_bytes", nullptr},
          {"resources", snapshot.provision.size},
          {"template", snapshot.template_reference},
          {"template_digest", snapshot.provision.template_digest},
          {"failure_reason", nullptr},
          {"created_at", snapshot.created_at}};
}

Json describe_attach(const Call& call, const Session& session) {
  const AttachmentToken token =
      call.credentials.attachment_token(session.id, call.core.runtime().clock.now());
  const std::string base = "/v1/sessions/" + session.id;
  const bool proxies = session.kind == SessionKind::port || session.kind == SessionKind::protocol;
  const bool has_events = !proxies && session.kind != SessionKind::terminal;
  Json transports{"first_frame", "sec_websocket_protocol", "authorization_header"};
  if (proxies) transports.erase(0);
  return {{"url", base + (proxies ? "/proxy" : "/attach")},
          {"events_url", has_events ? Json(base + "/events") : Json()},
          {"token", token.text},
          {"expires_at", token.expires_at},
          {"token_transport", transports}};
}

Json describe_command(const Call& call, const Session& session) {
  return {{"session_id", session.id},
          {"process_id", session.id},
          {"sandbox_id", session.sandbox},
          {"state", session_state(session)},
          {"attach", describe_attach(call, session)},
          {"created_at", session.created_at},
          {"updated_at", session.updated_at},
          {"expires_at", Instant(session.created_at + session_start_window)}};
}

Json describe_session_without_token(const Session& session) {
  const SessionTarget target = session.target.value_or(SessionTarget{});
  return {{"id", session.id},
          {"sandbox_id", session.sandbox},
          {"kind", session.kind},
          {"state", session_state(session)},
          {"reconnect_count", 0},
          {"last_reconnect_reason", nullptr},
          {"scopes", Json::array({name_of(session.kind) + ":connect"})},
          {"target_port", target.port != 0 ? Json(target.port) : Json()},
          {"target_protocol", target.protocol.empty() ? Json() : Json(target.protocol)},
          {"target_path", target.path.empty() ? Json() : Json(target.path)},
          {"attach", nullptr},
          {"created_at", session.created_at},
          {"updated_at", session.updated_at},
          {"expires_at", Instant(session.created_at + session_start_window)}};
}

Json describe_session(const Call& call, const Session& session) {
  Json described = describe_session_without_token(session);
  described["attach"] = describe_attach(call, session);
  return described;
}

Task<Response> accepted_response(const Call& call, Accepted accepted) {
  Json body{{"operation_id", accepted.operation}, {"sandbox_id", accepted.sandbox}};
  const Operation operation =
      co_await call.core.sandboxes().operation(call.caller, accepted.operation, call.patience());
  if (operation.ended()) body["operation"] = describe_operation(operation);
  co_return call.with_patience_applied(json_response(202, body));
}

}  // namespace airlock::http::native
