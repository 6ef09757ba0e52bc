#include "http/native/idle_policy.hpp"
#include "http/native/representations.hpp"
#include "http/native/step_fields.hpp"
#include "http/transport/syntax.hpp"
#include "service/sandboxes/step_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::chrono::minutes snapshot_interval_default{5};

Json describe_step_cause(const StepCause& cause, const StepReport& report) {
  Json described{{"type", cause.trigger}};
  if (cause.trigger == StepTrigger::files && !cause.subject.empty())
    described["path"] = cause.subject;
  if (cause.trigger == StepTrigger::command) described["session_id"] = cause.subject;
  if (const auto found = report.commands.find(cause.subject); found != report.commands.end()) {
    const Session& session = found->second;
    described["command"] = session.command.argv;
    if (session.end) described["exit_code"] = session.end->exit_code;
  }
  return described;
}

Json describe_step(const StepReport& report) {
  const Step& step = report.step;
  Json causes = Json::array();
  for (const StepCause& cause : step.causes.last)
    causes.push_back(describe_step_cause(cause, report));
  return {{"number", step.number},
          {"parent", step.parent},
          {"snapshot_id", step.snapshot},
          {"current", report.is_current},
          {"pinned", step.pinned},
          {"disk_only", step.disk_only},
          {"causes", causes},
          {"earlier_causes", step.causes.others},
          {"paths_changed", step.paths_changed},
          {"record_from", step.record_from},
          {"record_until", step.record_until},
          {"own_bytes", step.bytes.own},
          {"shared_bytes", step.bytes.shared},
          {"created_at", step.taken_at}};
}

std::uint64_t step_in_path(const Call& call) {
  const std::optional<std::uint64_t> number = parse_unsigned(call.parameters.at("step"));
  if (!number) throw Failure(Errc::invalid_request, "step must be a number");
  return *number;
}

Task<Response> list_steps(const Call& call) {
  co_return call.page_response(
      co_await call.core.steps().list(call.caller, call.sandbox_id(), call.page_request()),
      describe_step);
}

Task<Response> get_step(const Call& call) {
  co_return json_response(200, describe_step(co_await call.core.steps().get(
                                   call.caller, call.sandbox_id(), step_in_path(call))));
}

template <bool pinned>
Task<Response> pin_step(const Call& call) {
  co_return json_response(200, describe_step(co_await call.core.steps().pin(
                                   call.caller, call.sandbox_id(), {step_in_path(call), pinned})));
}

Task<Response> delete_step(const Call& call) {
  co_await call.core.steps().remove(call.caller, call.sandbox_id(), step_in_path(call));
  co_return json_response(200, {{"ok", true}});
}

Task<Response> rewind_action(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const OperationRequest asked{.kind = OperationKind::rollback_sandbox,
                               .restart = true,
                               .step = read_step_number(body["step"]),
                               .keeps_present = !body["discard"] || !body["discard"].boolean(),
                               .disk_only = body["disk_only"] && body["disk_only"].boolean()};
  const Idempotency once = call.idempotency({asked.step, asked.keeps_present, asked.disk_only});
  co_return co_await accepted_response(
      call, co_await call.core.sandboxes().request(call.caller, once, call.sandbox_id(), asked));
}

Task<Response> set_snapshot_interval(const Call& call, Duration interval) {
  co_return co_await accepted_response(
      call, co_await call.core.sandboxes().set_snapshot_interval(
                call.caller, call.idempotency(interval.count()), call.sandbox_id(), interval));
}

Task<Response> enable_snapshots(const Call& call) {
  const Json json = call.optional_json_body();
  const Field interval = Field(json)["interval"];
  return set_snapshot_interval(call,
                               interval ? read_whole_seconds(interval) : snapshot_interval_default);
}

Task<Response> disable_snapshots(const Call& call) { return set_snapshot_interval(call, {}); }

}  // namespace

std::vector<Route> step_routes() {
  const std::string sandbox = "/sandboxes/{sandbox_id}";
  const std::string step = sandbox + "/steps/{step}";
  return {{"GET", sandbox + "/steps", list_steps, Access::reader},
          {"GET", step, get_step, Access::reader},
          {"DELETE", step, delete_step},
          {"POST", step + ":pin", pin_step<true>},
          {"POST", step + ":unpin", pin_step<false>},
          {"POST", sandbox + ":rewind", rewind_action},
          {"POST", sandbox + ":enable_snapshots", enable_snapshots},
          {"POST", sandbox + ":disable_snapshots", disable_snapshots}};
}

}  // namespace airlock::http::native
