#include "http/field.hpp"
#include "http/native/call.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t pool_word_bytes_max = 256;
constexpr int retained_releases_max = 32;

Json tenant_or_null(const std::string& tenant) { return tenant.empty() ? Json() : Json(tenant); }

Json describe_pool(const PoolStatus& pool) {
  return {{"id", pool.key.id()},
          {"tenant", tenant_or_null(pool.key.tenant)},
          {"template_name", pool.key.template_name},
          {"template_release_id", pool.plan.release},
          {"content_hash", pool.plan.digest},
          {"vcpu", pool.key.size.vcpu},
          {"memory_mib", pool.key.size.memory_mib},
          {"disk_mib", pool.key.size.disk_mib},
          {"target_ready_slots", pool.plan.enabled ? pool.target : pool.plan.limits.ready_min},
          {"refill_per_tick", pool.plan.limits.refill_per_tick},
          {"max_warming_slots", pool.plan.limits.warming_max},
          {"enabled", pool.plan.enabled},
          {"managed_by", pool.plan.managed_by},
          {"warming_slots", pool.warming},
          {"ready_slots", pool.ready},
          {"claimed_slots", pool.claimed},
          {"missed_creates", pool.missed},
          {"last_error", pool.error}};
}

Json describe_pool_policy(const PoolPolicy& policy) {
  return {{"tenant", tenant_or_null(policy.tenant)},
          {"template_name", policy.template_name},
          {"vcpu", policy.vcpu},
          {"memory_mib", policy.memory_mib},
          {"min_ready_slots", policy.limits.ready_min},
          {"max_ready_slots", policy.limits.ready_max},
          {"retain_releases", policy.retain_releases},
          {"refill_per_tick", policy.limits.refill_per_tick},
          {"max_warming_slots", policy.limits.warming_max},
          {"enabled", policy.enabled}};
}

int pool_number(const Field& field, int least, int most = PoolRequests::ready_max) {
  return static_cast<int>(field.integer(least, most));
}

PoolLimits read_pool_limits(const Field& body, const char* least, const char* most) {
  PoolLimits limits{.ready_min = pool_number(body[least], 0)};
  limits.ready_max = pool_number(body[most], limits.ready_min);
  if (const Field field = body["refill_per_tick"]) limits.refill_per_tick = pool_number(field, 1);
  if (const Field field = body["max_warming_slots"]) limits.warming_max = pool_number(field, 1);
  return limits;
}

Task<Json> list_pools(const Call& call) {
  Json all = Json::array();
  for (const PoolStatus& pool : call.core.pools().pools()) all.push_back(describe_pool(pool));
  co_return all;
}

Task<Json> put_pool(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  PinnedPoolRequest request{
      .template_name = body["template_name"].text(pool_word_bytes_max),
      .size = {pool_number(body["vcpu"], 1, INT32_MAX),
               pool_number(body["memory_mib"], 1, INT32_MAX)},
      .limits = read_pool_limits(body, "target_ready_slots", "target_ready_slots"),
      .enabled = !body["enabled"] || body["enabled"].boolean()};
  if (body["content_hash"]) request.digest = body["content_hash"].text(pool_word_bytes_max);
  if (request.digest && !request.digest->starts_with("sha256:")) {
    body["content_hash"].refuse("must be sha256: and a release's digest");
  }
  if (body["disk_mib"]) request.size.disk_mib = pool_number(body["disk_mib"], 1, INT32_MAX);
  co_return describe_pool(co_await call.core.pools().put(call.caller, std::move(request)));
}

Task<Json> disable_pool(const Call& call) {
  co_return describe_pool(
      co_await call.core.pools().disable(call.caller.cause, call.id("pool_id", "pool_")));
}

Task<Json> list_pool_policies(const Call& call) {
  Json all = Json::array();
  for (const PoolPolicy& policy : call.core.pools().policies()) {
    all.push_back(describe_pool_policy(policy));
  }
  co_return all;
}

Task<Json> put_pool_policy(const Call& call) {
  const Json json = call.json_body();
  const Field body(json);
  PoolPolicy policy{.template_name = body["template_name"].text(pool_word_bytes_max),
                    .vcpu = pool_number(body["vcpu"], 1, INT32_MAX),
                    .memory_mib = pool_number(body["memory_mib"], 1, INT32_MAX),
                    .limits = read_pool_limits(body, "min_ready_slots", "max_ready_slots"),
                    .enabled = !body["enabled"] || body["enabled"].boolean()};
  if (const Field field = body["retain_releases"]) {
    policy.retain_releases = pool_number(field, 1, retained_releases_max);
  }
  co_return describe_pool_policy(co_await call.core.pools().put(call.caller, std::move(policy)));
}

Response pool_refusal(const Error& error, std::optional<int> status = std::nullopt) {
  Response response = error_response(error, Plane::management, "", status);
  response.body = to_text({{"error", error.message}});
  return response;
}

/// In SPACE these routes refuse with a sentence alone.
template <Task<Json> (*Serve)(const Call&)>
Task<Response> with_pool_envelope(const Call& call) try {
  co_return json_response(200, co_await Serve(call));
} catch (const InvalidRequest& refusal) {
  co_return pool_refusal(refusal.error(), refusal.status());
} catch (const Failure& failure) {
  if (failure.code() == Errc::internal) throw;  // So that it is logged.
  co_return pool_refusal(failure.error());
}

}  // namespace

std::vector<Route> pool_routes() {
  const auto route = [](const char* method, const char* path, auto serve) {
    return Route{method, path, serve, Access::operator_only};
  };
  return {route("GET", "/admin/api/v1/warm-pools", with_pool_envelope<list_pools>),
          route("PUT", "/admin/api/v1/warm-pools", with_pool_envelope<put_pool>),
          route("DELETE", "/admin/api/v1/warm-pools/{pool_id}", with_pool_envelope<disable_pool>),
          route("GET", "/admin/api/v1/warm-pool-policies", with_pool_envelope<list_pool_policies>),
          route("PUT", "/admin/api/v1/warm-pool-policies", with_pool_envelope<put_pool_policy>)};
}

}  // namespace airlock::http::native
