#include "cluster/sharing/cluster_access.hpp"

#include "cluster/sharing/shared_value.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* tenant_keys = "access/tenants/";
constexpr const char* token_keys = "access/tokens/";
constexpr std::size_t brought_per_step = 100;

Change storing(const Tenant& tenant) {
  return {tenant_keys + tenant.name, to_shared_value(tenant)};
}

Change storing(const ApiToken& token) { return {token_keys + token.id, to_shared_value(token)}; }

}  // namespace

ClusterAccess::ClusterAccess(const NodeSurroundings& around, const Neighbours& neighbours,
                             ClusterQuotas& quotas)
    : tenants_(around.core.tenants()),
      quotas_(quotas),
      replica_(around.core.runtime(), around.coordinator, neighbours, "access/",
               [this](const Entry& entry) { apply(entry); }) {
  tenants_.share_through(*this);
}

void ClusterAccess::apply(const Entry& entry) {
  if (entry.is_removed) return;  // Airlock removes neither.
  if (entry.key.starts_with(tenant_keys)) tenants_.mirror(from_shared_value<Tenant>(entry));
  if (entry.key.starts_with(token_keys)) tenants_.mirror(from_shared_value<ApiToken>(entry));
}

Task<void> ClusterAccess::bring_along() {
  std::vector<Change> own;
  for (const auto& [name, tenant] : tenants_.all()) {
    // Every host has this one, and a new host's must not keep out that of an old one.
    if (Json(tenant) != Json(Tenant{default_tenant})) own.push_back(storing(tenant));
  }
  // A node that was down at a revocation may have brought the token already.
  std::set<std::string> overriding;
  for (const ApiToken& token : tenants_.tokens({.operates = true})) {
    own.push_back(storing(token));
    if (token.revoked_at) overriding.insert(own.back().key);
  }
  for (std::size_t first = 0; first < own.size(); first += brought_per_step) {
    co_await replica_.change([&] {
      Step step;
      for (const Change& change :
           std::span(own).subspan(first, std::min(brought_per_step, own.size() - first))) {
        const Guard guard = replica_.guard_of(change.key);
        if (guard.revision != 0 && !overriding.contains(change.key)) continue;
        step.guards.push_back(guard);
        step.changes.push_back(change);
      }
      return step;
    });
  }
}

Task<void> ClusterAccess::put(std::function<Change()> make) {
  co_await replica_.change([&] {
    const Change change = make();
    return Step{{replica_.guard_of(change.key)}, {change}};
  });
}

Task<void> ClusterAccess::put_tenant(std::function<Tenant()> make) {
  Tenant tenant;
  co_await put([&] { return storing(tenant = make()); });
  co_await quotas_.note_new_limits(tenant);
}

Task<void> ClusterAccess::put_token(std::function<ApiToken()> make) {
  co_await put([&] { return storing(make()); });
}

}  // namespace airlock::cluster
