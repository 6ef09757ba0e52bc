#pragma once

#include <map>

#include "images/templates.hpp"
#include "projections/pool_status.hpp"

/// The pools that follow from what operators have set.
namespace airlock {

struct PoolSettings {
  std::vector<PinnedPool> pools;
  std::vector<PoolPolicy> policies;
};
BOOST_DESCRIBE_STRUCT(PoolSettings, (), (pools, policies))

PoolKey pool_key_of(const Release& release, const MachineSize& size);

using PoolPlans = std::map<PoolKey, PoolPlan>;

/// What there is to make pools of.
struct PoolSources {
  const TemplateCatalog* catalog = nullptr;
  std::map<std::string, Release> stock;  ///< Those that are built, by name.
};

/// Where several ask for one pool, a pinned pool goes before a policy, and that before `--warm`.
PoolPlans plan_pools(const PoolSettings& settings, int warm_machines, const PoolSources& sources);

/// Drops what names a template or release of a tenant's that has been deleted.
void drop_orphaned_pools(PoolSettings& settings, const PoolSources& sources);

}  // namespace airlock
