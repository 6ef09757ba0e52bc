#pragma once

#include "events/access.hpp"
#include "events/machine.hpp"

namespace airlock {

/// What operators have asked to be kept warm. Each setting is an entity, whose events are in the
/// chain of the tenant that has its template.

inline constexpr std::string_view pool_stream_prefix = "pool_";

/// Which creates a pool serves.
struct PoolKey {
  std::string tenant;  ///< Empty for a stock template, whose pools serve everybody.
  std::string template_name;
  std::string digest;  ///< Empty for a stock template, which has one release.
  MachineSize size;
  auto operator<=>(const PoolKey&) const = default;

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

/// Exactly one of `pool` and `policy` is set.
struct PoolSet {
  static constexpr std::string_view type = "pool.set";
  std::optional<PinnedPool> pool;
  std::optional<PoolPolicy> policy;
  Instant created_at;
};
BOOST_DESCRIBE_STRUCT(PoolSet, (), (pool, policy, created_at))

struct PoolDeleted {
  static constexpr std::string_view type = "pool.deleted";
  std::string template_name;
};
BOOST_DESCRIBE_STRUCT(PoolDeleted, (), (template_name))

/// A cluster keeps it in etcd too, so its field names are a stored format.
struct PoolSetting {
  using Fact = std::variant<PoolSet, PoolDeleted>;

  std::string id;
  std::optional<PinnedPool> pool;
  std::optional<PoolPolicy> policy;
  Instant created_at;
  std::optional<Instant> changed_at;
  bool is_deleted = false;

  [[nodiscard]] bool exists() const { return (pool || policy) && !is_deleted; }
  [[nodiscard]] bool is_enabled() const { return pool ? pool->enabled : policy->enabled; }

  /// Empty for a stock template.
  [[nodiscard]] const std::string& tenant() const {
    return pool ? pool->key.tenant : policy->tenant;
  }
  [[nodiscard]] const std::string& template_name() const {
    return pool ? pool->key.template_name : policy->template_name;
  }

  [[nodiscard]] PoolSetting deleted() const { return {id, pool, policy, created_at, {}, true}; }
};
BOOST_DESCRIBE_STRUCT(PoolSetting, (), (id, pool, policy, created_at, changed_at, is_deleted))

/// The same for the same template and size, so that a new setting replaces the old.
std::string stream_of(const PoolSetting& setting);

void evolve(PoolSetting& setting, const PoolSetting::Fact& fact, Instant at);

}  // namespace airlock
