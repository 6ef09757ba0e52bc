#include "tests/support/catch.hpp"

#include "actors/runners/pool/pool_demand.hpp"

namespace airlock::testing {
namespace {

using namespace std::chrono_literals;

constexpr Instant pool_epoch{1000s};

TEST_CASE("a pool's target follows the creates of the last minute, within its limits") {
  PoolDemand demand;
  demand.set_limits({.ready_min = 1, .ready_max = 3});
  CHECK(demand.target(pool_epoch) == 1);
  CHECK_FALSE(demand.next_fall(pool_epoch));

  for (const auto at : {0s, 10s, 20s, 30s}) demand.note_create(pool_epoch + at);
  CHECK(demand.target(pool_epoch + 69s) == 3);
  CHECK(demand.next_fall(pool_epoch + 69s) == pool_epoch + 70s);
  CHECK(demand.target(pool_epoch + 70s) == 2);
  CHECK(demand.next_fall(pool_epoch + 70s) == pool_epoch + 80s);
  CHECK(demand.target(pool_epoch + 80s) == 1);
  CHECK_FALSE(demand.next_fall(pool_epoch + 80s));
}

TEST_CASE("a pool starts only so many VMs in a tick, and rests longer after each failure") {
  PoolDemand demand;
  demand.set_limits({.ready_min = 9, .ready_max = 9, .refill_per_tick = 2});
  demand.note_start(pool_epoch);
  CHECK(demand.earliest_start() <= pool_epoch);
  demand.note_start(pool_epoch + 100ms);
  CHECK(demand.earliest_start() == pool_epoch + 1s);

  for (const auto rest : {1s, 2s, 4s, 8s, 16s, 32s, 60s, 60s}) {
    demand.note_failure(pool_epoch);
    CHECK(demand.earliest_start() == pool_epoch + rest);
  }
  demand.note_success();
  demand.note_failure(pool_epoch);
  CHECK(demand.earliest_start() == pool_epoch + 1s);
}

TEST_CASE("a pinned pool goes before a policy, and a policy before the flag") {
  const Release seed{.name = "seed", .digest = "sha256:1", .default_size = {1, 512, 1024}};
  const PoolKey key = pool_key_of(seed, seed.default_size);
  PoolSettings settings{.pools = {{key, {1, 1}}}, .policies = {{"", "seed", 1, 512, {2, 2}}}};
  const auto planned = [&](int warm_machines) {
    const PoolPlans plans = plan_pools(settings, warm_machines, {.stock = {{"seed", seed}}});
    REQUIRE(plans.size() == 1);
    return plans.at(key).enabled ? plans.at(key).limits.ready_min : 0;
  };
  CHECK(planned(3) == 1);
  settings.pools[0].enabled = false;
  CHECK(planned(3) == 2);
  settings.policies[0].enabled = false;
  CHECK(planned(3) == 3);
  CHECK(planned(0) == 0);
}

}  // namespace
}  // namespace airlock::testing
