#include "http/native/errors.hpp"
#include "http/native/idle_policy.hpp"
#include "http/native/representations.hpp"
#include "http/native/step_fields.hpp"
#include "http/transport/event_stream.hpp"
#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/network_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t label_bytes_max = 128;

Task<Response> request_action(const Call& call, OperationRequest asked) {
  Json meaning{asked.children, asked.snapshot, asked.restart};
  if (asked.step || asked.children_take_steps)
    meaning.push_back({asked.step, asked.disk_only, asked.children_take_steps});
  if (!asked.child_settings.empty() || !asked.child_variables.empty() || asked.children_hard_ms)
    meaning.push_back({asked.child_settings, asked.child_variables, asked.children_hard_ms});
  if (asked.children_only_read_volumes) meaning.push_back("volumes_read_only");
  const Idempotency idempotency = call.idempotency(meaning);
  co_return co_await accepted_response(
      call,
      co_await call.core.sandboxes().request(call.caller, idempotency, call.sandbox_id(), asked));
}

template <OperationKind kind>
Task<Response> plain_action(const Call& call) {
  return request_action(call, {kind});
}

std::string read_label(const Field& field) {
  std::string label = field.text(label_bytes_max);
  if (label.empty()) field.refuse("may not be empty");
  return label;
}

/// What the body gives for all children, under what it gives for each.
void read_children(const Field& body, OperationRequest& asked) {
  const Field children = body["children"];
  const Json::array_t each = children ? children.array() : Json::array_t(asked.children);
  if (each.empty() || std::ssize(each) > SandboxRequests::fork_children_max)
    children.refuse("must have from 1 to 100 entries");
  if (body["count"] && std::ssize(each) != asked.children)
    body["count"].refuse("must be the number of children");
  asked.children = static_cast<int>(each.size());
  const Json metadata = read_metadata(body["metadata"]);
  const Environment variables = read_environment(body["env"]);
  for (const Json& entry : each) {
    const Field child = children.part(entry);
    ChildSettings& settings =
        asked.child_settings.emplace_back(ChildSettings{.metadata = metadata});
    if (child["name"]) settings.name = child["name"].text(sandbox_name_bytes_max);
    settings.metadata.update(read_metadata(child["metadata"]));
    asked.child_variables.emplace_back(read_environment(child["env"]))
        .insert(variables.begin(), variables.end());
  }
  const auto has_settings = [](const ChildSettings& one) {
    return one.name || !one.metadata.empty();
  };
  if (std::ranges::none_of(asked.child_settings, has_settings)) asked.child_settings.clear();
  if (std::ranges::all_of(asked.child_variables, std::ranges::empty)) asked.child_variables.clear();
  asked.children_hard_ms = read_lifetime(body["lifetime"]);
}

Task<Response> fork_action(const Call& call) {
  const Json json = call.optional_json_body();
  const Field body(json);
  OperationRequest asked{OperationKind::fork_sandbox, 1};
  if (const Field count = body["count"])
    asked.children = static_cast<int>(count.integer(1, SandboxRequests::fork_children_max));
  read_children(body, asked);
  if (body["at"]) asked.step = read_step_number(body["at"]);
  if (body["steps"]) asked.children_take_steps = body["steps"].boolean();
  asked.disk_only = body["disk_only"] && body["disk_only"].boolean();
  if (asked.disk_only && !asked.step) body["disk_only"].refuse("needs at");
  asked.children_only_read_volumes =
      body["volumes_read_only"] && body["volumes_read_only"].boolean();
  return request_action(call, asked);
}

Task<Response> checkpoint_action(const Call& call) {
  const Json json = call.optional_json_body();
  OperationRequest asked{OperationKind::checkpoint_sandbox};
  if (const Field label = Field(json)["label"]) asked.snapshot = read_label(label);
  return request_action(call, asked);
}

Task<Response> rollback_action(const Call& call) try {
  const Json json = call.json_body();
  const Field body(json);
  return request_action(call, {.kind = OperationKind::rollback_sandbox,
                               .snapshot = read_label(body["snapshot_name"]),
                               .restart = body["auto_restart"] && body["auto_restart"].boolean()});
} catch (const Failure& refusal) {
  throw Failure(refusal.error());  // SPACE answers 400 to every fault here.
}

Task<Response> set_timeout_action(const Call& call) {
  const Json json = call.json_body();
  const Duration timeout = read_whole_seconds(Field(json)["timeout"]);
  const SandboxRequests& sandboxes = call.core.sandboxes();
  const Accepted accepted = co_await sandboxes.set_idle_timeout(
      call.caller, call.idempotency(timeout.count()), call.sandbox_id(), timeout);
  // From the operation's time, so that a replay gets the same answer.
  const Operation operation = co_await sandboxes.operation(call.caller, accepted.operation);
  co_return json_response(200, {{"sandbox_id", accepted.sandbox},
                                {"idle_timeout", std::to_string(timeout.count() / 1000) + 's'},
                                {"expires_at", Instant(operation.created_at + timeout)}});
}

Task<Json> read_stats(const Core& core, Caller caller, std::string id) {
  const protocol::Usage usage = co_await core.guests().usage(caller, id);
  const Sandbox sandbox = co_await core.sandboxes().get(caller, id);
  const MachineSize size = sandbox.provision->size;
  const std::optional<Traffic> gateway = core.network().traffic(sandbox);
  const Traffic traffic = gateway.value_or(Traffic{});
  co_return Json{
      {"sandbox_id", id},
      {"cpu_max", std::to_string(size.vcpu * 100000) + " 100000"},  // As a cgroup writes it.
      {"memory_max", std::uint64_t{1024} * 1024 * size.memory_mib},
      {"memory_current", usage.memory_bytes},
      {"pids_max", usage.tasks_max},
      {"pids_current", usage.tasks},
      {"cpu_usage_usec", usage.cpu_microseconds},
      {"net_gateway_reachable", gateway.has_value()},
      {"network_tx_bytes", traffic.sent_bytes},
      {"network_rx_bytes", traffic.received_bytes},
      {"bytes_forwarded", traffic.sent_bytes + traffic.received_bytes},
      {"tcp_active_connections", traffic.open_connections},
      {"tcp_total_connections", traffic.connections},
      {"tcp_denied_connections", traffic.denied_connections},
      {"udp_active_mappings", 0}};
}

Task<Response> get_stats(const Call& call) {
  co_return json_response(200, co_await read_stats(call.core, call.caller, call.sandbox_id()));
}

Task<void> follow_stats(const Core& core, Caller caller, std::string id, Json stats,
                        BodyWriter write) {
  const auto read_next = [&]() -> Task<void> { stats = co_await read_stats(core, caller, id); };
  std::optional<Error> error;
  while (!error) {
    co_await write(stream_event("metrics", to_text(stats)));
    co_await core.runtime().clock.sleep(std::chrono::seconds(1));
    error = co_await error_from(read_next());
  }
  const Json refusal = Json::parse(error_response(*error, Plane::management, "").body);
  co_await write(stream_event("error", to_text({{"code", refusal["code"]},
                                                {"message", refusal["message"]},
                                                {"retryable", refusal["retryable"]}})));
}

Task<Response> stream_stats(const Call& call) {
  const std::string id = call.sandbox_id();
  const Json first = co_await read_stats(call.core, call.caller, id);
  co_return stream_response(200,
                            [core = &call.core, caller = call.caller, id, first](BodyWriter write) {
                              return follow_stats(*core, caller, id, first, std::move(write));
                            });
}

Task<void> follow_lifecycle(const Core& core, Caller caller, std::string sandbox,
                            LifecycleEvents found, BodyWriter write) {
  for (;;) {
    std::string text;
    for (const auto& [link, event] : found.events) {
      text += stream_event(event.type, to_text(describe_operation_event(event)), link);
    }
    co_await write(text.empty() ? keep_alive_comment : text);
    if (found.ended) co_return;
    found = co_await core.sandboxes().lifecycle_events(caller, sandbox, found.last_link,
                                                       keep_alive_interval);
  }
}

Task<Response> get_lifecycle_events(const Call& call) {
  const std::string id = call.sandbox_id();
  LifecycleEvents first = co_await call.core.sandboxes().lifecycle_events(
      call.caller, id, call.last_event_id().value_or(0));
  co_return resumable(stream_response(200, std::bind_front(follow_lifecycle, std::cref(call.core),
                                                           call.caller, id, std::move(first))));
}

}  // namespace

std::vector<Route> lifecycle_routes() {
  using enum OperationKind;
  const std::string sandbox = "/sandboxes/{sandbox_id}";
  return {{"POST", sandbox + ":pause", plain_action<pause_sandbox>},
          {"POST", sandbox + ":resume", plain_action<resume_sandbox>},
          {"POST", sandbox + ":suspend", plain_action<suspend_sandbox>},
          Route{"POST", sandbox + ":restore", plain_action<restore_sandbox>}.routed(Routing::wake),
          Route{"POST", sandbox + ":wake", plain_action<wake_sandbox>}.routed(Routing::wake),
          {"POST", sandbox + ":stop", plain_action<stop_sandbox>},
          {"POST", sandbox + ":kill", plain_action<kill_sandbox>},
          Route{"POST", sandbox + ":start", plain_action<start_sandbox>}.routed(Routing::wake),
          {"POST", sandbox + ":fork", fork_action},
          {"POST", sandbox + ":checkpoint", checkpoint_action},
          {"POST", sandbox + ":rollback", rollback_action},
          {"POST", sandbox + ":set_timeout", set_timeout_action},
          {"GET", sandbox + "/stats", get_stats, Access::reader},
          {"GET", sandbox + "/metrics-stream", stream_stats, Access::reader},
          {"GET", sandbox + "/lifecycle-events", get_lifecycle_events, Access::reader}};
}

}  // namespace airlock::http::native
