#include "http/native/representations.hpp"

#include <ranges>

#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/native/step_fields.hpp"

namespace airlock::http::native {
namespace {

/// A part of something that may not be there.
template <class Whole, class Part>
auto part_of(const std::optional<Whole>& whole, Part part) {
  return whole ? std::optional(std::invoke(part, *whole)) : std::nullopt;
}

JsonObject condition(const char* type, const char* status, std::string_view reason,
                     std::string_view message) {
  return JsonObject()
      .add("condition_type", type)
      .add("status", status)
      .add("reason", reason)
      .add("message", message);
}

std::array<JsonObject, 2> conditions_of(const Sandbox& sandbox) {
  const std::string state = name_of(public_phase(sandbox));
  const bool placed = sandbox.provision.has_value();
  return {condition("ready", state == "running" ? "true" : "false", state,
                    sandbox.reason ? sandbox.reason->message : "the sandbox is " + state),
          condition("network_ready", placed ? "true" : "unknown", placed ? "placed" : "not_placed",
                    "its network policy decides what it can reach")};
}

std::optional<JsonObject> result_of(const Operation& operation) {
  if (operation.phase != OperationPhase::succeeded) return std::nullopt;
  if (operation.kind == OperationKind::fork_sandbox) {
    Json results = Json::array();
    const std::vector<FailedChild>& failed = operation.failed_children;
    for (const std::string& child : operation.made) {
      results.push_back({{"sandbox_id", child}});
      const auto found = std::ranges::find(failed, child, &FailedChild::sandbox);
      if (found != failed.end()) results.back()["error"] = found->reason;
    }
    return JsonObject().add("type", "fork").add("results", results);
  }
  const bool creates = operation.kind == OperationKind::create_sandbox;
  return JsonObject()
      .add("type", "sandbox")
      .add("sandbox_id", operation.sandbox)
      .add("state", operation.sandbox_state)
      .add("action", creates ? std::nullopt : std::optional(verb_of(operation.kind)))
      .add("controller_response", operation.made.empty() ? std::nullopt
                                                         : std::optional(JsonObject().add(
                                                               "snapshot_id", operation.made[0])));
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

JsonObject describe_mount(const VolumeMount& mount) {
  return JsonObject()
      .add("volume", mount.volume)
      .add("name", mount.name)
      .add("path", mount.path)
      .add("read_only", mount.is_read_only);
}

JsonObject describe_isolation(const Provision& provision) {
  std::vector<std::string_view> measures;
  boost::mp11::mp_for_each<FieldsOf<Isolation>>([&](auto measure) {
    if (provision.isolation.*measure.pointer) measures.emplace_back(measure.name);
  });
  std::ranges::sort(measures);
  return JsonObject().add("level", provision.isolation.level()).add("measures", measures);
}

}  // namespace

JsonObject describe_sandbox(const Sandbox& sandbox) {
  const std::optional<Provision>& got = sandbox.provision;
  const std::optional<Ancestry>& ancestry = sandbox.ancestry;
  JsonObject described;
  described.add("id", sandbox.id)
      .add("name", sandbox.spec.name)
      .add("state", public_phase(sandbox))
      .add("state_reason", sandbox.reason)
      .add("failure_code",
           sandbox.phase == SandboxPhase::failed ? std::optional("runtime_failure") : std::nullopt)
      .add("template", sandbox.spec.template_reference)
      .add("template_digest", part_of(got, &Provision::template_digest))
      .add("metadata", sandbox.spec.metadata)
      .add("resources", sandbox.spec.size)
      .add("machine", part_of(got, &Provision::size))
      .add("runtime", part_of(got, [](const Provision& given) { return given.platform.vmm; }))
      .add("accel", part_of(got, [](const Provision& given) { return given.platform.accel; }))
      .add("isolation", part_of(got, describe_isolation))
      .add("conditions", conditions_of(sandbox))
      .add("parent_id", part_of(ancestry, &Ancestry::parent))
      .add("snapshot_id", ancestry ? ancestry->snapshot : std::nullopt)
      .add("loss", sandbox.loss)
      .add("wake_after_loss", sandbox.spec.wakes_after_loss)
      .add("created_at", sandbox.created_at)
      .add("updated_at", sandbox.updated_at);
  const SandboxSpec& spec = sandbox.spec;
  if (!spec.secrets.empty()) described.add("secrets", describe_attached_secrets(spec.secrets));
  if (!spec.egress_profiles.empty())
    described.add("egress_profiles",
                  std::views::transform(spec.egress_profiles, &EgressProfile::name));
  if (!spec.volumes.empty())
    described.add("volumes", std::views::transform(spec.volumes, describe_mount));
  add_idle_fields(described, sandbox);
  add_step_fields(described, sandbox);
  return described;
}

JsonObject describe_operation(const Operation& operation) {
  return JsonObject()
      .add("id", operation.id)
      .add("kind", operation.kind)
      .add("state", operation.phase)
      .add("progress_message", operation.error
                                   ? operation.error->message
                                   : verb_of(operation.kind) + ' ' + name_of(operation.phase))
      .add("target_type", "sandbox")
      .add("target_id", operation.sandbox)
      .add("result", result_of(operation))
      .add("terminal_error_code",
           part_of(operation.error, [](const Error& error) { return public_code(error.code); }))
      .add("terminal_error", terminal_error_of(operation))
      .add("created_at", operation.created_at)
      .add("updated_at", operation.updated_at)
      .add("started_at", operation.started_at)
      .add("completed_at", operation.completed_at);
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
  if (session.end->usage) process["usage"] = *session.end->usage;
  return process;
}

Json describe_snapshot(const Snapshot& snapshot) {
  const std::optional<StoredBytes>& bytes = snapshot.bytes;
  return {{"id", snapshot.id},
          {"sandbox_id", snapshot.sandbox},
          {"snapshot_type", snapshot.is_disk_only() ? "disk" : "full"},
          {"state", "ready"},
          {"label", snapshot.label},
          {"retention_tier", snapshot.step ? Json(snapshot.step->tier) : Json()},
          {"size_bytes", bytes ? Json(bytes->own + bytes->shared) : Json()},
          {"own_bytes", bytes ? Json(bytes->own) : Json()},
          {"shared_bytes", bytes ? Json(bytes->shared) : Json()},
          {"resources", snapshot.provision.size},
          {"template", snapshot.template_reference},
          {"template_digest", snapshot.provision.template_digest},
          {"failure_reason", nullptr},
          {"created_at", snapshot.created_at}};
}

JsonObject describe_attach(const Call& call, const Session& session) {
  const AttachmentToken token =
      call.credentials.attachment_token(session.id, call.credentials.token_of(call.caller));
  const std::string base = "/v1/sessions/" + session.id;
  const bool proxies = session.kind == SessionKind::port || session.kind == SessionKind::protocol;
  const bool has_events = !proxies && session.kind != SessionKind::terminal;
  std::vector<std::string_view> transports{"first_frame", "sec_websocket_protocol",
                                           "authorization_header"};
  if (proxies) transports.erase(transports.begin());
  return JsonObject()
      .add("url", base + (proxies ? "/proxy" : "/attach"))
      .add("events_url", has_events ? std::optional(base + "/events") : std::nullopt)
      .add("token", token.text)
      .add("expires_at", token.expires_at)
      .add("token_transport", transports);
}

JsonObject describe_command(const Call& call, const Session& session) {
  return JsonObject()
      .add("session_id", session.id)
      .add("process_id", session.id)
      .add("sandbox_id", session.sandbox)
      .add("state", session_state(session))
      .add("attach", describe_attach(call, session))
      .add("created_at", session.created_at)
      .add("updated_at", session.updated_at)
      .add("expires_at", Instant(session.created_at + session_start_window));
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
  described["attach"] = Json::parse(describe_attach(call, session).text());
  return described;
}

Task<Response> accepted_response(const Call& call, Accepted accepted) {
  JsonObject body;
  body.add("operation_id", accepted.operation).add("sandbox_id", accepted.sandbox);
  const Operation operation =
      co_await call.core.sandboxes().operation(call.caller, accepted.operation, call.timeout());
  if (operation.ended()) body.add("operation", describe_operation(operation));
  co_return call.with_timeout_applied(json_response(202, std::move(body)));
}

}  // namespace airlock::http::native
