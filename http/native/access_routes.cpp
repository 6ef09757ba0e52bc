// Who the caller is, and tenants.

#include "http/field.hpp"
#include "http/native/call.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/host/fleet_requests.hpp"

namespace airlock::http::native {
namespace {

Json describe_tenant(const Core& core, const std::string& name, const TenantUsage& usage) {
  std::int64_t sandboxes = 0;
  for (const auto& [phase, count] : usage.sandboxes) sandboxes += count;
  Json described{{"name", name},
                 {"sandboxes", sandboxes},
                 {"running", usage.load.machines},
                 {"memory_mib", usage.load.memory_mib},
                 {"limits", usage.limits},
                 {"default_steps", core.tenants().settings_of(name).takes_steps},
                 {"record_input", core.tenants().settings_of(name).records_input}};
  if (!usage.missing_nodes.empty()) described["missing_nodes"] = usage.missing_nodes;
  return described;
}

Task<Json> report_tenant(const Core& core, std::string name) {
  const UsageByTenant usage = co_await core.fleet().of_tenants({name});
  co_return describe_tenant(core, name, usage.at(name));
}

Task<Response> get_caller(const Call& call) {
  co_return json_response(200, {{"tenant", call.caller.tenant},
                                {"role", call.caller.role},
                                {"principal", call.caller.cause.principal},
                                {"operator", call.caller.is_operator()}});
}

Task<Response> get_capacity(const Call& call) {
  Json host;
  if (call.caller.is_operator()) {
    const HostUsage usage = co_await call.core.fleet().of_host();
    host = {{"running", usage.load.machines},
            {"running_max", usage.limits.machines},
            {"memory_mib", usage.load.memory_mib},
            {"memory_mib_max", usage.limits.memory_mib},
            {"waiting", usage.waiting},
            {"free_memory_mib", usage.free.memory_mib},
            {"free_disk_mib", usage.free.disk_mib}};
  }
  const Json tenant = co_await report_tenant(call.core, call.caller.tenant);
  co_return json_response(200, {{"tenant", tenant}, {"host", host}});
}

Task<Response> list_tenants(const Call& call) {
  std::vector<std::string> names;
  for (const auto& [name, tenant] : call.core.tenants().all()) names.push_back(name);
  Json tenants = Json::array();
  for (const auto& [name, usage] : co_await call.core.fleet().of_tenants(names)) {
    tenants.push_back(describe_tenant(call.core, name, usage));
  }
  co_return json_response(200, {{"data", std::move(tenants)}});
}

Task<Response> update_tenant(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const Field given = body["limits"];
  // A limit that is left out stays as it is, and null lifts it.
  const auto take = [&](const char* name, std::optional<std::int64_t>& limit, int least) {
    if (given.json().contains(name)) limit.reset();
    if (given[name]) limit = given[name].integer(least, INT32_MAX);
  };
  const Tenant tenant = co_await call.core.tenants().update(
      call.caller.cause, tenant_name_from(call.parameters.at("tenant")), [&](Tenant& changed) {
        if (body["default_steps"]) changed.takes_steps = body["default_steps"].boolean();
        if (body["record_input"]) changed.records_input = body["record_input"].boolean();
        TenantLimits& limits = changed.limits;
        take("sandboxes", limits.sandboxes, 0);
        take("memory_mib", limits.memory_mib, 0);
        take("disk_mib", limits.disk_mib, 0);
        take("requests_per_second", limits.requests_per_second, 1);
      });
  try {
    co_return json_response(200, co_await report_tenant(call.core, tenant.name));
  } catch (const Failure&) {
    // The limits are set, so a node that cannot be asked must not make this look failed.
    Json report = describe_tenant(call.core, tenant.name, {.limits = tenant.limits});
    for (const char* count : {"sandboxes", "running", "memory_mib"}) report[count] = nullptr;
    co_return json_response(200, report);
  }
}

}  // namespace

std::vector<Route> caller_routes() {
  return {{"GET", "/caller", get_caller, Access::reader},
          {"GET", "/capacity", get_capacity, Access::reader}};
}

std::vector<Route> tenant_routes() {
  return {{"GET", "/admin/api/v1/tenants", list_tenants, Access::operator_only},
          {"PATCH", "/admin/api/v1/tenants/{tenant}", update_tenant, Access::operator_only}};
}

}  // namespace airlock::http::native
