#include "actors/rules/access_rules.hpp"

namespace airlock {

Result<Decision<Tenant>> decide(const Tenant& tenant, const Tenant::Fact& command,
                                Instant /*now*/) {
  bool is_new = tenant.name.empty() && tenant.id != tenant_stream(default_tenant);
  if (const auto* set = std::get_if<TenantLimitsSet>(&command)) {
    if (is_new) return Error{Errc::not_found, "there is no such tenant"};
    is_new = set->serial > tenant.serial || Json(set->limits) != Json(tenant.limits);
  }
  return is_new ? Decision<Tenant>{.facts = {command}} : Decision<Tenant>{};
}

Result<Decision<ApiToken>> decide(const ApiToken& token, const ApiToken::Fact& command,
                                  Instant /*now*/) {
  bool is_new = token.tenant.empty();
  if (!std::holds_alternative<TokenCreated>(command)) {
    if (is_new) return Error{Errc::not_found, "there is no such token"};
    is_new = std::holds_alternative<TokenRevoked>(command) ? !token.revoked_at
                                                           : !token.descendants_revoked_at;
  }
  return is_new ? Decision<ApiToken>{.facts = {command}} : Decision<ApiToken>{};
}

}  // namespace airlock
