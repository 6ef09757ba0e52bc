#include "http/cluster/shared_rates.hpp"

#include <fmt/core.h>

#include "http/cluster/home_node.hpp"
#include "service/access/tenant_requests.hpp"

namespace airlock::http {
namespace {

constexpr const char* draw_verb = "rates.draw";
constexpr Duration share_lifetime{500};
constexpr std::int64_t shares_per_second_min = 10;
constexpr Duration home_timeout{1000};
constexpr std::chrono::seconds home_retry_delay{10};

}  // namespace

SharedRates::SharedRates(const cluster::Node& node, cluster::Peers& peers, const Core& core)
    : node_(node), peers_(peers), core_(core), clock_(core.runtime().clock) {
  peers.serve(draw_verb, [this](Json asked) -> Task<Json> {
    co_return grant(asked.at("tenant"), asked.at("limit"), asked.at("wanted"));
  });
}

Task<void> SharedRates::count_request(std::string tenant) {
  const std::optional<std::int64_t> limit = core_.tenants().limits_of(tenant).requests_per_second;
  if (!limit) co_return;
  Share& share = shares_.try_emplace(tenant, core_.runtime().io).first->second;
  const Semaphore::Guard alone = co_await share.lock.acquire();
  if (std::exchange(share.limit, *limit) != *limit || clock_.now() >= share.good_until) {
    co_await draw(tenant, share, 1);
  } else if (share.left == 0 && share.drawn > 0) {
    const std::int64_t most = std::max<std::int64_t>(*limit / shares_per_second_min, 1);
    co_await draw(tenant, share, std::min(2 * share.drawn, most));
  }
  if (share.left == 0) {
    throw Failure(Errc::rate_limited,
                  fmt::format("the tenant may make {} requests a second", *limit));
  }
  --share.left;
}

Task<void> SharedRates::draw(const std::string& tenant, Share& share, std::int64_t wanted) {
  const std::optional<cluster::Member> home = home_node_of(node_, tenant);
  Duration lifetime = share_lifetime;
  try {
    if (home) {
      const Json asked{{"tenant", tenant}, {"limit", share.limit}, {"wanted", wanted}};
      share.drawn =
          (co_await peers_.call(*home, draw_verb, asked, home_timeout)).get<std::int64_t>();
    } else {
      share.drawn = grant(tenant, share.limit, wanted);
    }
    // Refuse locally until the home node has had time to gain one more token.
    if (share.drawn == 0) lifetime = Duration(1 + (1000 / share.limit));
  } catch (const Failure&) {
    share.drawn = INT32_MAX;
    lifetime = home_retry_delay;
  }
  share.left = share.drawn;
  share.good_until = clock_.now() + lifetime;
}

std::int64_t SharedRates::grant(const std::string& tenant, std::int64_t limit,
                                std::int64_t wanted) {
  return buckets_[tenant].take(wanted, limit, limit, clock_.now());
}

}  // namespace airlock::http
