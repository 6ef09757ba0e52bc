// Who the caller is, tenants and their tokens.

#include "actors/fleet_requests.hpp"
#include "actors/tenant_requests.hpp"
#include "http/field.hpp"
#include "http/native/call.hpp"

namespace airlock::http::native {
namespace {

constexpr std::chrono::years token_lifetime_max{100};

Json describe_tenant(const std::string& name, const TenantUsage& usage) {
  std::int64_t sandboxes = 0;
  for (const auto& [phase, count] : usage.sandboxes) sandboxes += count;
  return {{"name", name},
          {"sandboxes", sandboxes},
          {"running", usage.load.machines},
          {"memory_mib", usage.load.memory_mib},
          {"limits", usage.limits}};
}

Task<Json> report_tenant(const Core& core, std::string name) {
  const UsageByTenant usage = co_await core.fleet().of_tenants({name});
  co_return describe_tenant(name, usage.at(name));
}

Json describe_token(const ApiToken& token) {
  Json described = token;
  described.erase("sha256");
  return described;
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
    tenants.push_back(describe_tenant(name, usage));
  }
  co_return json_response(200, {{"data", std::move(tenants)}});
}

Task<Response> update_tenant(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  const Field given = body["limits"];
  // One that is left out stays, and null lifts it.
  const auto take = [&](const char* name, std::optional<std::int64_t>& limit, int least) {
    if (given.json().contains(name)) limit.reset();
    if (given[name]) limit = given[name].integer(least, INT32_MAX);
  };
  const Tenant tenant = co_await call.core.tenants().change_limits(
      tenant_name_from(call.parameters.at("tenant")), [&](TenantLimits& limits) {
        take("sandboxes", limits.sandboxes, 0);
        take("memory_mib", limits.memory_mib, 0);
        take("disk_mib", limits.disk_mib, 0);
        take("requests_per_second", limits.requests_per_second, 1);
      });
  try {
    co_return json_response(200, co_await report_tenant(call.core, tenant.name));
  } catch (const Failure& failure) {
    throw Failure(
        failure.code(),
        std::string("the limits are set, but the tenant's use is unknown: ") + failure.what());
  }
}

Task<Response> create_token(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  TokenRequest request{
      body["tenant"] ? tenant_name_from(body["tenant"].text(SIZE_MAX)) : call.caller.tenant,
      Json(body["role"].choice({"administrator", "member", "auditor"})).get<Role>()};
  if (body["name"]) request.name = body["name"].text(SIZE_MAX);
  if (body["expires_in"]) request.lifetime = body["expires_in"].duration();
  if (request.lifetime > token_lifetime_max) body["expires_in"].refuse("may be 100 years at most");

  const NewToken made = co_await call.core.tenants().create_token(call.caller, request);
  Json described = describe_token(made.token);
  described["token"] = api_token_from(made.secret);
  Response response = json_response(201, described);
  response.headers.emplace_back("Cache-Control", "no-store");
  co_return response;
}

Task<Response> list_tokens(const Call& call) {
  Json tokens = Json::array();
  for (const ApiToken& token : call.core.tenants().tokens(call.caller)) {
    tokens.push_back(describe_token(token));
  }
  co_return json_response(200, {{"data", std::move(tokens)}});
}

Task<Response> revoke_token(const Call& call) {
  co_return json_response(200, describe_token(co_await call.core.tenants().revoke_token(
                                   call.caller, call.id("token_id", id_prefix::token))));
}

Task<Response> revoke_token_by_secret(const Call& call) {
  const Json json = call.json_body();
  const std::string given = Field(json)["token"].text(SIZE_MAX);
  const ApiToken* token = call.core.tenants().token_with(secret_in(given));
  if (token == nullptr || !may_see_token(call.caller, *token)) {
    throw Failure(Errc::not_found, "this is not a token that can be revoked");
  }
  co_return json_response(
      200, describe_token(co_await call.core.tenants().revoke_token(call.caller, token->id)));
}

}  // namespace

std::vector<Route> caller_routes() {
  return {{"GET", "/caller", get_caller, Access::reader},
          {"GET", "/capacity", get_capacity, Access::reader}};
}

std::vector<Route> tenant_routes() {
  return {{"GET", "/admin/api/v1/tenants", list_tenants, Access::operator_only},
          {"PATCH", "/admin/api/v1/tenants/{tenant}", update_tenant, Access::operator_only},
          {"POST", "/admin/api/v1/tokens", create_token, Access::administrator},
          {"POST", "/admin/api/v1/tokens:revoke", revoke_token_by_secret, Access::administrator},
          {"GET", "/admin/api/v1/tokens", list_tokens, Access::reader},
          {"DELETE", "/admin/api/v1/tokens/{token_id}", revoke_token, Access::administrator}};
}

}  // namespace airlock::http::native
