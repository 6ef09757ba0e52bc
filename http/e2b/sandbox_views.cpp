#include "http/e2b/sandbox_views.hpp"

#include "events/ids.hpp"
#include "http/e2b/envd_call.hpp"
#include "http/e2b/network_settings.hpp"
#include "http/ports/port_address.hpp"

namespace airlock::http::e2b {
namespace {

// `endAt` is required, also of a sandbox that nothing will end.
constexpr const char* never = "9999-01-01T00:00:00.000Z";

Json describe_identity(const Sandbox& sandbox) {
  return {{"sandboxID", hex_digits_of(sandbox.id)},
          {"templateID", template_id_of(sandbox)},
          {"alias", template_id_of(sandbox)},
          {"clientID", "airlock"},
          {"envdVersion", envd_version},
          {"cpuCount", sandbox.provision->size.vcpu},
          {"memoryMB", sandbox.provision->size.memory_mib}};
}

}  // namespace

Task<Sandbox> visible_sandbox(const Call& call) {
  Sandbox sandbox = co_await call.core.sandboxes().get(call.caller, call.sandbox_id());
  if (!is_visible(sandbox)) throw Failure(no_such_sandbox(sandbox.id));
  co_return sandbox;
}

Json describe_connection(const Call& call, const Sandbox& sandbox) {
  Json described = describe_identity(sandbox);
  described["domain"] = port_domain(call.request, call.site.domain);
  if (call.caller.role == Role::auditor) return described;
  const ApiToken& source = call.credentials.token_of(call.caller);
  described["envdAccessToken"] = call.credentials.handle(Handle::access, sandbox.id, source);
  // Sent even if the ports are public, since the code interpreter's port never is.
  described["trafficAccessToken"] = call.credentials.handle(Handle::traffic, sandbox.id, source);
  return described;
}

Json describe_listed(const Sandbox& sandbox) {
  const bool runs = is_running(sandbox);
  const std::optional<Instant> deadline = idle_deadline(sandbox);
  const std::optional<std::int64_t> retention = sandbox.spec.lifetime.retention_ms;
  Json described = describe_identity(sandbox);
  described.update({{"state", runs ? "running" : "paused"},
                    {"startedAt", sandbox.created_at},
                    {"endAt", runs ? deadline : sandbox.updated_at},
                    {"diskSizeMB", sandbox.provision->size.disk_mib},
                    {"metadata", labels_of(sandbox)},
                    {"pausedRetentionSeconds", retention ? Json(*retention / 1000) : Json()},
                    {"expiresAt", !runs && sandbox.deadline ? deadline : std::nullopt}});
  for (const VolumeMount& mount : sandbox.spec.volumes)
    described["volumeMounts"].push_back({{"name", mount.name}, {"path", mount.path}});
  if (described["endAt"].is_null()) described["endAt"] = never;
  return described;
}

Json describe_details(const Call& call, const Sandbox& sandbox, const NetworkPolicy& policy) {
  const bool is_killed = sandbox.spec.lifetime.action == IdleAction::remove;
  Json described = describe_listed(sandbox);
  described.update(describe_connection(call, sandbox));
  described.update({{"allowInternetAccess", policy.allows_by_default || !policy.allow.empty()},
                    {"network", describe_network(sandbox, policy)},
                    {"lifecycle",
                     {{"onTimeout", is_killed ? "kill" : "pause"},
                      {"autoResume", wakes_on(sandbox.spec.policy, Activity::access)}}}});
  if (!is_running(sandbox))
    described["pauseMode"] = has_lost_memory(sandbox) ? "filesystem" : "full";
  return described;
}

}  // namespace airlock::http::e2b
