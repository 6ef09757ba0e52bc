#include "events/sandbox_status.hpp"

#include "events/ids.hpp"
#include "events/secret.hpp"

namespace airlock {
namespace {

template <class Value>
bool is_among(Value value, std::initializer_list<Value> values) {
  return std::ranges::count(values, value) > 0;
}

}  // namespace

bool is_settled(SandboxPhase phase) {
  using enum SandboxPhase;
  return is_among(phase, {absent, running, paused, suspended, stopped, failed, deleted});
}

bool holds_machine(const Sandbox& sandbox) {
  return is_among(sandbox.origin, {SandboxPhase::running, SandboxPhase::paused});
}

bool has_settled(const Sandbox& sandbox) {
  return is_settled(sandbox.phase) && sandbox.operations.empty();
}

bool waits_to_begin(const Sandbox& sandbox, OperationKind kind) {
  return sandbox.phase == SandboxPhase::running && !sandbox.operations.empty() &&
         sandbox.operations.front().kind == kind;
}

bool is_at_rest(const Sandbox& sandbox) {
  return is_settled(sandbox.phase) && !holds_machine(sandbox);
}

bool is_running(const Sandbox& sandbox) {
  const bool captures = sandbox.phase == SandboxPhase::capturing;
  return (captures ? sandbox.origin : sandbox.phase) == SandboxPhase::running;
}

bool runs_or_will_run(const Sandbox& sandbox) {
  using enum OperationKind;
  const bool is_about_to_halt =
      std::ranges::any_of(std::array{pause_sandbox, suspend_sandbox, stop_sandbox},
                          [&](OperationKind kind) { return waits_to_begin(sandbox, kind); });
  if (is_running(sandbox) && !is_about_to_halt) return true;
  return std::ranges::any_of(sandbox.operations, [](const OperationQueued& queued) {
    return queued.restart || is_among(queued.kind, {create_sandbox, start_sandbox, resume_sandbox,
                                                    restore_sandbox, wake_sandbox});
  });
}

bool is_visible(const Sandbox& sandbox) {
  return sandbox.exists() && sandbox.provision && sandbox.phase != SandboxPhase::deleting;
}

bool has_lost_memory(const Sandbox& sandbox) {
  using enum SandboxPhase;
  return sandbox.phase == stopping || sandbox.origin == stopped || sandbox.origin == failed;
}

bool has_imposed_operation(const Sandbox& sandbox) {
  return std::ranges::any_of(
      sandbox.operations, [](const OperationQueued& queued) { return queued.reason.has_value(); });
}

bool is_paused_for_disk(const Sandbox& sandbox) {
  return sandbox.phase == SandboxPhase::paused && sandbox.reason &&
         is_among<std::string_view>(sandbox.reason->code, {disk_limit, disk_pressure});
}

bool stops_gracefully(const Sandbox& sandbox) {
  using enum SandboxPhase;
  return sandbox.phase == stopping && is_among(sandbox.origin, {running, paused, suspended}) &&
         !sandbox.operations.empty() &&
         sandbox.operations.front().kind != OperationKind::kill_sandbox;
}

std::optional<Reason> end_of_incarnation(const Sandbox& sandbox, const std::string& incarnation) {
  using enum SandboxPhase;
  const bool down =
      (is_among(sandbox.phase, {stopping, deleting}) && !stops_gracefully(sandbox)) ||
      (sandbox.phase != starting && is_among(sandbox.origin, {stopped, failed, deleted}));
  if (!down && sandbox.incarnation == incarnation) return std::nullopt;
  return sandbox.incarnation_end;
}

const Exposure* exposure_of(const Sandbox& sandbox, int port) {
  const auto found = std::ranges::find(sandbox.ports, port, &Exposure::port);
  return sandbox.exists() && found != sandbox.ports.end() ? &*found : nullptr;
}

std::string template_id_of(const Sandbox& sandbox) {
  if (sandbox.ancestry && sandbox.ancestry->snapshot) {
    return hex_digits_of(*sandbox.ancestry->snapshot);
  }
  const std::string& reference = sandbox.spec.template_reference;
  return reference.substr(0, reference.find_first_of(":@"));
}

Environment placeholder_variables(const Sandbox& sandbox) {
  Environment variables;
  for (const AttachedSecret& secret : sandbox.spec.secrets)
    variables[secret.variable] = placeholder_of(served_tenant(sandbox), secret.name);
  return variables;
}

std::map<std::string, std::string> envd_variables(const Sandbox& sandbox) {
  return {{"E2B_SANDBOX", "true"},
          {"E2B_SANDBOX_ID", hex_digits_of(sandbox.id)},
          {"E2B_TEMPLATE_ID", template_id_of(sandbox)}};
}

Error no_such_sandbox(const std::string& id) {
  return {Errc::not_found, "there is no sandbox " + id};
}

Error sandbox_not_running(const Sandbox& sandbox) {
  using enum SandboxPhase;
  const SandboxPhase phase = public_phase(sandbox);
  Error error{Errc::conflict,
              "the sandbox is " + name_of(phase),
              {{"reason", "sandbox_not_running"}, {"state", name_of(phase)}}};
  if (is_among(phase, {creating, failed, deleting, deleted})) return error;
  const std::string action = is_among(phase, {stopping, stopped}) ? "start" : "wake";
  error.message += "; " + action + " it first";
  error.details.push_back({"wake", "POST /v1/sandboxes/" + sandbox.id + ':' + action});
  return error;
}

}  // namespace airlock
