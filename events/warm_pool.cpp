#include "events/warm_pool.hpp"

#include "base/crypto.hpp"
#include "events/ids.hpp"

namespace airlock {
namespace {

std::string pool_id_of(const Json& subject) {
  return id_from_hex_digits(pool_stream_prefix, to_hex(sha256(to_text(subject))).substr(0, 32))
      .value();
}

}  // namespace

std::string PoolKey::id() const { return pool_id_of(*this); }

std::string stream_of(const PoolSetting& setting) {
  if (setting.pool) return setting.pool->key.id();
  const PoolPolicy& policy = setting.policy.value();
  return pool_id_of({policy.tenant, policy.template_name, policy.vcpu, policy.memory_mib});
}

void evolve(PoolSetting& setting, const PoolSetting::Fact& fact, Instant at) {
  const auto* set = std::get_if<PoolSet>(&fact);
  setting = set != nullptr ? PoolSetting{setting.id, set->pool, set->policy, set->created_at}
                           : setting.deleted();
  setting.changed_at = at;
}

}  // namespace airlock
