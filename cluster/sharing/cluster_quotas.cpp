#include "cluster/sharing/cluster_quotas.hpp"

#include "actors/rules/share_rules.hpp"
#include "cluster/sharing/shared_value.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/host/fleet_requests.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* report_use_verb = "report use";
constexpr std::chrono::seconds use_report_interval{1};

std::string use_keys_of(const std::string& tenant) { return "usage/" + tenant + '/'; }

void add_use(LimitedUse& sum, const LimitedUse& part, int sign = 1) {
  sum.sandboxes += sign * part.sandboxes;
  sum.memory_mib += sign * part.memory_mib;
}

bool limits_use(const TenantLimits& limits) { return limits.sandboxes || limits.memory_mib; }

}  // namespace

ClusterQuotas::ClusterQuotas(const NodeSurroundings& around, const Neighbours& neighbours)
    : core_(around.core), coordinator_(around.coordinator), neighbours_(neighbours) {
  around.peers.serve(report_use_verb,
                     [this](const Json& asked) { return report_on_request(asked.at("tenant")); });
}

ClusterQuotas::Account& ClusterQuotas::account_of(const std::string& tenant) {
  return accounts_.try_emplace(tenant, core_.runtime().io).first->second;
}

LimitedUse ClusterQuotas::own_use(const std::string& tenant) {
  const TenantLimits limits = core_.tenants().limits_of(tenant);
  LimitedUse use{core_.node_services().places_of(tenant),
                 core_.fleet().of_tenant(tenant).load.memory_mib};
  add_use(use, account_of(tenant).unjudged, -1);
  return {limits.sandboxes ? use.sandboxes : 0, limits.memory_mib ? use.memory_mib : 0};
}

Task<Outcome> ClusterQuotas::report(std::string tenant, std::vector<Read> reads) {
  Account& account = account_of(tenant);
  const Semaphore::Guard alone = co_await account.writing.acquire();
  const LimitedUse use = own_use(tenant);
  Change change{use_keys_of(tenant) + neighbours_.node().name()};
  if (use != LimitedUse{}) change.value = to_shared_value(use);
  account.reported.reset();
  Outcome outcome = co_await coordinator_.take({.changes = {change}, .reads = std::move(reads)});
  account.reported = use;
  co_return outcome;
}

Task<Json> ClusterQuotas::report_on_request(std::string tenant) {
  // Before recovery has finished, this node has not counted its sandboxes.
  if (core_.node_services().has_recovered() && account_of(tenant).reported != own_use(tenant))
    co_await report(tenant);
  co_return Json::object();
}

Task<void> ClusterQuotas::keep_reporting() {
  for (;; co_await core_.runtime().clock.sleep(use_report_interval)) {
    for (const auto& [name, tenant] : core_.tenants().all()) {
      if (!limits_use(tenant.limits) && !accounts_.contains(name)) continue;
      if (co_await error_from(discard(report_on_request(name)))) break;
    }
  }
}

Task<void> ClusterQuotas::note_new_limits(Tenant tenant) {
  if (!limits_use(tenant.limits)) co_return;
  co_await error_from(
      together(discard(report_on_request(tenant.name)),
               neighbours_.tell(neighbours_.all(), report_use_verb, {{"tenant", tenant.name}})));
}

Task<ClusterQuotas::Tally> ClusterQuotas::report_and_tally(std::string tenant) {
  const std::string prefix = use_keys_of(tenant);
  const Outcome outcome = co_await report(tenant, {{prefix, true}});
  Tally tally;
  const Node& node = neighbours_.node();
  for (const Entry& entry : outcome.found[0]) {
    const std::string name = entry.key.substr(prefix.size());
    if (name != node.name()) {
      if (!co_await neighbours_.is_member(name)) {
        co_await coordinator_.take({{{entry.key, entry.revision}}, {{entry.key}}});
        continue;
      }
      tally.users.push_back(node.members().at(name));
    }
    add_use(tally.total, from_shared_value<LimitedUse>(entry));
  }
  co_return tally;
}

std::optional<Error> ClusterQuotas::refusal(const std::string& tenant, LimitedUse total,
                                            LimitedUse asked) const {
  const TenantLimits limits = core_.tenants().limits_of(tenant);
  if (asked.sandboxes > 0 && total.sandboxes > limits.sandboxes.value_or(INT64_MAX)) {
    return too_many_sandboxes(*limits.sandboxes, total.sandboxes - asked.sandboxes).error();
  }
  if (asked.memory_mib > 0 && total.memory_mib > limits.memory_mib.value_or(INT64_MAX)) {
    return too_much_memory(*limits.memory_mib, total.memory_mib - asked.memory_mib).error();
  }
  return std::nullopt;
}

// Judges requests one by one, ignoring queued ones, or a burst over the limit would all fail.
Task<void> ClusterQuotas::confirm(std::string tenant, LimitedUse asked) {
  Account& account = account_of(tenant);
  add_use(account.unjudged, asked);
  ScopeExit waiting([&] { add_use(account.unjudged, asked, -1); });
  const Semaphore::Guard alone = co_await core_.runtime().clock.within(
      Neighbours::full_timeout, account.judging.acquire(),
      {Errc::service_unavailable, "etcd is too slow to check the tenant's limits; try again"});
  waiting.reset();

  Tally tally = co_await report_and_tally(tenant);
  if (!refusal(tenant, tally.total, asked)) co_return;
  // What the client has just deleted elsewhere may not have been reported yet.
  co_await neighbours_.tell(tally.users, report_use_verb, {{"tenant", tenant}});
  tally = co_await report_and_tally(tenant);
  if (const std::optional<Error> error = refusal(tenant, tally.total, asked)) throw Failure(*error);
}

Task<void> ClusterQuotas::confirm_sandboxes(std::string tenant, std::int64_t count) {
  if (core_.tenants().limits_of(tenant).sandboxes) co_await confirm(tenant, {.sandboxes = count});
}

Task<void> ClusterQuotas::confirm_memory(std::string tenant, std::int64_t memory_mib) {
  if (core_.tenants().limits_of(tenant).memory_mib)
    co_await confirm(tenant, {.memory_mib = memory_mib});
}

}  // namespace airlock::cluster
