#include "actors/runners/pool/warm_pool_settings.hpp"

#include <ranges>

#include "images/catalog/template_catalog.hpp"

namespace airlock {
namespace {

struct PoolableRelease {
  std::string digest;
  std::optional<std::string> id;
  MachineSize default_size;
};

/// The one tagged `latest`, which a create gets by default, and then the newest first.
std::vector<PoolableRelease> poolable_releases(const PoolSources& sources, const TemplateKey& key) {
  if (key.tenant.empty()) {
    const auto stock = sources.stock.find(key.name);
    if (stock == sources.stock.end()) return {};
    return {{stock->second.digest, std::nullopt, stock->second.default_size}};
  }
  if (sources.catalog == nullptr || !sources.catalog->records().contains(key)) return {};
  const TemplateRecord& record = sources.catalog->records().at(key);
  const auto latest = record.tags.find("latest");
  std::vector<PoolableRelease> found;
  for (const ReleaseRecord& release : std::views::reverse(record.releases)) {
    const bool is_latest = latest != record.tags.end() && latest->second == release.id;
    found.insert(is_latest ? found.begin() : found.end(),
                 {release.digest, release.id, release.image.size});
  }
  return found;
}

std::optional<PoolableRelease> pinned_release(const PoolSources& sources, const PoolKey& key) {
  for (PoolableRelease& release : poolable_releases(sources, {key.tenant, key.template_name})) {
    if (key.digest.empty() || key.digest == release.digest) return std::move(release);
  }
  return std::nullopt;
}

void plan_pinned_pool(PoolPlans& plans, const PinnedPool& pool, const PoolSources& sources) {
  const std::optional<PoolableRelease> release = pinned_release(sources, pool.key);
  if (!release) return;
  plans.insert(
      {pool.key, {pool.limits, PoolManager::manual, pool.enabled, release->digest, release->id}});
}

void plan_pool_policy(PoolPlans& plans, const PoolPolicy& policy, const PoolSources& sources) {
  const auto releases = poolable_releases(sources, {policy.tenant, policy.template_name});
  for (const PoolableRelease& release : releases | std::views::take(policy.retain_releases)) {
    const PoolKey key{policy.tenant,
                      policy.template_name,
                      release.id ? release.digest : "",
                      {policy.vcpu, policy.memory_mib, release.default_size.disk_mib}};
    plans.insert({key, {policy.limits, PoolManager::policy, true, release.digest, release.id}});
  }
}

}  // namespace

PoolKey pool_key_of(const Release& release, const MachineSize& size) {
  return {release.tenant, release.name, release.tenant.empty() ? "" : release.digest, size};
}

PoolPlans plan_pools(const PoolSettings& settings, int warm_machines, const PoolSources& sources) {
  PoolPlans plans;
  for (const PinnedPool& pool : settings.pools) {
    if (pool.enabled) plan_pinned_pool(plans, pool, sources);
  }
  for (const PoolPolicy& policy : settings.policies) {
    if (policy.enabled) plan_pool_policy(plans, policy, sources);
  }
  const auto standard = sources.stock.find(TemplateReference::parse(default_template).name);
  if (warm_machines > 0 && standard != sources.stock.end()) {
    const Release& release = standard->second;
    const PoolLimits limits{
        .ready_min = warm_machines, .ready_max = warm_machines, .warming_max = 1};
    plans.insert({pool_key_of(release, release.default_size),
                  {limits, PoolManager::flag, true, release.digest}});
  }
  for (const PinnedPool& pool : settings.pools) {
    if (!pool.enabled) plan_pinned_pool(plans, pool, sources);
  }
  return plans;
}

void drop_orphaned_pools(PoolSettings& settings, const PoolSources& sources) {
  if (sources.catalog == nullptr || sources.catalog->has_damaged_records()) return;
  std::erase_if(settings.pools, [&](const PinnedPool& pool) {
    return !pool.key.tenant.empty() && !pinned_release(sources, pool.key);
  });
  std::erase_if(settings.policies, [&](const PoolPolicy& policy) {
    return !policy.tenant.empty() &&
           !sources.catalog->records().contains({policy.tenant, policy.template_name});
  });
}

}  // namespace airlock
