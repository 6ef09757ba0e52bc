#pragma once

#include <map>

#include "base/json.hpp"
#include "events/log/data_directory.hpp"
#include "images/templates.hpp"

/// What operators have asked to be kept warm, and the pools that follow from it.
/// Field and value names are stored formats.
namespace airlock {

/// Which creates a pool serves.
struct PoolKey {
  std::string tenant;  ///< Empty for a stock template, whose pools serve everybody.
  std::string template_name;
  std::string digest;  ///< Empty for a stock template, which has one release.
  MachineSize size;
  auto operator<=>(const PoolKey&) const = default;

  static PoolKey of(const Release& release, const MachineSize& size);
  /// The same for the same key, on any server.
  [[nodiscard]] std::string id() const;
};
BOOST_DESCRIBE_STRUCT(PoolKey, (), (tenant, template_name, digest, size))

struct PoolLimits {
  int ready_min = 0;
  int ready_max = 0;
  int refill_per_tick = 5;
  int warming_max = 10;
  bool operator==(const PoolLimits&) const = default;
};
BOOST_DESCRIBE_STRUCT(PoolLimits, (), (ready_min, ready_max, refill_per_tick, warming_max))

/// A pool of one release.
struct PinnedPool {
  PoolKey key;
  PoolLimits limits;
  bool enabled = true;
};
BOOST_DESCRIBE_STRUCT(PinnedPool, (), (key, limits, enabled))

/// A pool for each of a template's newest releases, with the release's own size of disk.
struct PoolPolicy {
  std::string tenant;  ///< As in PoolKey.
  std::string template_name;
  int vcpu = 0;
  int memory_mib = 0;
  PoolLimits limits;
  int retain_releases = 1;
  bool enabled = true;
};
BOOST_DESCRIBE_STRUCT(PoolPolicy, (),
                      (tenant, template_name, vcpu, memory_mib, limits, retain_releases, enabled))

struct PoolSettings {
  int version = 1;
  std::vector<PinnedPool> pools;
  std::vector<PoolPolicy> policies;
};
BOOST_DESCRIBE_STRUCT(PoolSettings, (), (version, pools, policies))

inline constexpr const char* pool_settings_file = "warm-pools.json";

/// Both may wait for the disk.
PoolSettings read_pool_settings(const DataDirectory& data);
void write_pool_settings(const DataDirectory& data, const PoolSettings& settings);

BOOST_DEFINE_ENUM_CLASS(PoolManager, manual, policy, flag)

struct PoolPlan {
  PoolLimits limits;
  PoolManager managed_by{};
  bool enabled = true;
  std::string digest;
  std::optional<std::string> release;  ///< Its id. A stock template's has none.
};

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
