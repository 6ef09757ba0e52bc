#include "cluster/sharing/cluster_access.hpp"

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "cluster/membership/format.hpp"
#include "cluster/sharing/shared_value.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* tenant_keys = "access/tenants/";
// They sort before the tenants' own keys, so a load meets the states in their order.
constexpr const char* past_tenant_keys = "access/past/";
constexpr const char* token_keys = "access/tokens/";
constexpr std::size_t brought_per_step = 100;

Change storing(const Tenant& tenant) {
  return {tenant_keys + tenant.name, to_shared_value(tenant)};
}

Change storing(const ApiToken& token) { return {token_keys + token.id, to_shared_value(token)}; }

}  // namespace

ClusterAccess::ClusterAccess(const NodeSurroundings& around, const Neighbours& neighbours,
                             ClusterQuotas& quotas)
    : records_(around.core.services().access),
      node_(neighbours.node()),
      clock_(around.core.runtime().clock),
      quotas_(quotas),
      replica_(around.core.runtime(), around.coordinator, neighbours, "access/",
               [this](const Entry& entry) { apply(entry); }) {
  records_.share_through(*this);
}

void ClusterAccess::apply(const Entry& entry) {
  if (entry.is_removed) return;  // Airlock removes neither.
  if (entry.key.starts_with(tenant_keys)) records_.mirror(from_shared_value<Tenant>(entry));
  if (entry.key.starts_with(token_keys)) records_.mirror(from_shared_value<ApiToken>(entry));
  if (!entry.key.starts_with(past_tenant_keys)) return;
  const auto past = from_shared_value<Tenant>(entry);
  const auto known = records_.tenants().find(past.name);
  if (known == records_.tenants().end() || known->second.serial < past.serial) {
    records_.mirror(past);
  }
}

void ClusterAccess::follow() {
  renew_trust();
  // A check or two may fail before the trust ends.
  replica_.follow(std::min(Replica::check_interval_usual, node_.settings().trust_tokens_for / 3),
                  [this] { renew_trust(); });
}

void ClusterAccess::renew_trust() {
  records_.tokens().set_outdated(false);
  end_of_trust_ = clock_.after(node_.settings().trust_tokens_for, [this] {
    spdlog::error(
        "this node may have missed revocations, and takes no token until it reaches etcd");
    records_.tokens().set_outdated(true);
  });
}

bool ClusterAccess::has_old_nodes() const {
  return node_.format() < cluster_format::rotated_tokens;
}

Task<void> ClusterAccess::bring_along() {
  std::vector<Change> own;
  for (const auto& [name, tenant] : records_.tenants()) {
    // Every host has this one, and a new host's must not keep out that of an old one.
    if (name != default_tenant || Json(tenant.limits) != Json(TenantLimits{}))
      own.push_back(storing(tenant));
  }
  // A node that was down at a revocation may have brought the token already.
  std::set<std::string> overriding;
  for (const auto& [id, token] : records_.tokens().all()) {
    if (id == given_token_id || (id == original_token_id && !token.revoked_at)) continue;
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

Task<void> ClusterAccess::put(std::function<Tenant()> make) {
  Tenant tenant;
  co_await replica_.change([&] {
    const Change change = storing(tenant = make());
    const Change past{fmt::format("{}{}/{:020}", past_tenant_keys, tenant.name, tenant.serial),
                      change.value};
    return Step{{replica_.guard_of(change.key)}, {past, change}};
  });
  co_await quotas_.note_new_limits(tenant);
}

Task<void> ClusterAccess::put(std::function<ApiToken()> make) {
  co_await replica_.change([&] {
    const Change change = storing(make());
    return Step{{replica_.guard_of(change.key)}, {change}};
  });
}

}  // namespace airlock::cluster
