#include "events/access.hpp"

#include "base/crypto.hpp"

namespace airlock {

const Volume* Tenant::volume(std::string_view wanted) const {
  const auto found = std::ranges::find_if(
      volumes, [&](const Volume& one) { return one.id == wanted || one.name == wanted; });
  return found == volumes.end() ? nullptr : &*found;
}

void evolve(Tenant& tenant, const Tenant::Fact& fact, Instant at) {
  tenant.name = std::visit([](const auto& either) { return either.name; }, fact);
  tenant.changed_at = at;
  if (const auto* set = std::get_if<TenantLimitsSet>(&fact)) tenant.limits = set->limits;
  if (const auto* set = std::get_if<TenantDefaultsSet>(&fact)) {
    tenant.takes_steps = set->takes_steps;
    tenant.records_input = set->records_input;
  }
  if (const auto* added = std::get_if<WebhookAdded>(&fact))
    tenant.webhooks.push_back(added->webhook);
  if (const auto* removed = std::get_if<WebhookRemoved>(&fact))
    std::erase_if(tenant.webhooks, [&](const Webhook& one) { return one.id == removed->webhook; });
  if (const auto* added = std::get_if<VolumeAdded>(&fact)) tenant.volumes.push_back(added->volume);
  if (const auto* removed = std::get_if<VolumeRemoved>(&fact))
    std::erase_if(tenant.volumes, [&](const Volume& one) { return one.id == removed->volume; });
}

void evolve(ApiToken& token, const ApiToken::Fact& fact, Instant at) {
  if (const auto* created = std::get_if<TokenCreated>(&fact)) {
    token.tenant = created->tenant;
    token.role = created->role;
    token.kind = created->kind;
    token.name = created->name;
    token.sha256 = created->sha256;
    token.created_at = at;
    token.expires_at = created->expires_at;
  }
  if (std::holds_alternative<TokenRevoked>(fact)) token.revoked_at = at;
  if (std::holds_alternative<DescendantsRevoked>(fact)) token.descendants_revoked_at = at;
}

void attribute(ApiToken& token, const ApiToken::Fact& fact, const Cause& cause) {
  token.request_id = cause.request_id;
  if (std::holds_alternative<TokenCreated>(fact)) token.created_by = cause.principal;
  if (std::holds_alternative<TokenRevoked>(fact)) token.revoked_by = cause.principal;
  if (std::holds_alternative<DescendantsRevoked>(fact)) {
    token.descendants_revoked_by = cause.principal;
  }
}

std::string first_token_secret(std::string_view key, std::string_view id) {
  return to_hex(
      hmac_sha256(key, std::string("administrator\n").append(id == original_token_id ? "" : id)));
}

}  // namespace airlock
