#include "cluster/sharing/other_nodes_over_peers.hpp"

#include "cluster/membership/format.hpp"
#include "service/host/pool_requests.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* usage_verb = "tell usage";
constexpr const char* usage_report_verb = "report usage";
constexpr const char* events_verb = "tell events";
constexpr const char* pools_verb = "require no pool";
constexpr const char* snapshot_verb = "reach snapshot";

// It may have to wait for a move.
constexpr std::chrono::seconds snapshot_call_timeout{60};

Json snapshot_call(const Caller& caller, const std::string& id, bool removes) {
  return {{"tenant", caller.tenant},
          {"principal", caller.cause.principal},
          {"request_id", caller.cause.request_id},
          {"id", id},
          {"removes", removes}};
}

}  // namespace

OtherNodesOverPeers::OtherNodesOverPeers(const NodeSurroundings& around,
                                         const Neighbours& neighbours)
    : core_(around.core),
      neighbours_(neighbours),
      lists_(around, neighbours),
      audit_(around, neighbours, lists_),
      volumes_(around, neighbours) {
  around.peers.serve(usage_verb, std::bind_front(&OtherNodesOverPeers::answer_usage, this));
  around.peers.serve(usage_report_verb,
                     std::bind_front(&OtherNodesOverPeers::answer_usage_report, this));
  around.peers.serve(events_verb, std::bind_front(&OtherNodesOverPeers::answer_events, this));
  around.peers.serve(pools_verb, std::bind_front(&OtherNodesOverPeers::answer_pools, this));
  around.peers.serve(snapshot_verb, std::bind_front(&OtherNodesOverPeers::reach_snapshot, this));
}

Task<Json> OtherNodesOverPeers::answer_usage(Json asked) const {
  Json answer = Json::object();
  for (const std::string& tenant : asked.at("tenants").get<std::vector<std::string>>()) {
    const TenantUsage usage = core_.fleet().of_tenant(tenant);
    answer[tenant] = {{"sandboxes", usage.sandboxes},
                      {"machines", usage.load.machines},
                      {"memory_mib", usage.load.memory_mib}};
  }
  co_return answer;
}

Task<void> OtherNodesOverPeers::add_usage(UsageByTenant& usage) {
  Json asked{{"tenants", Json::array()}};
  for (const auto& entry : usage) asked["tenants"].push_back(entry.first);
  const auto add = [&](Member member) -> Task<void> {
    const Json answer =
        co_await neighbours_.peers().call(member, usage_verb, asked, Neighbours::full_timeout);
    for (auto& [tenant, sum] : usage) {
      const Json& part = answer.at(tenant);
      for (const auto& [phase, count] : part.at("sandboxes").get<PhaseCounts>())
        sum.sandboxes[phase] += count;
      sum.load.machines += part.at("machines").get<int>();
      sum.load.memory_mib += part.at("memory_mib").get<std::int64_t>();
    }
  };
  std::set<std::string> missing;
  co_await neighbours_.ask_owners(add, &missing);
  for (auto& [tenant, sum] : usage) sum.missing_nodes.assign(missing.begin(), missing.end());
}

Task<Json> OtherNodesOverPeers::answer_usage_report(Json asked) const {
  co_return Json{{"report", co_await core_.usage().report_of_this_node(asked.get<UsageQuery>())}};
}

Task<std::vector<UsageReport>> OtherNodesOverPeers::usage_reports(UsageQuery query) {
  std::vector<UsageReport> reports;
  co_await neighbours_.ask_owners([&](Member member) -> Task<void> {
    const Json answer = co_await neighbours_.peers().call(member, usage_report_verb, query,
                                                          Neighbours::full_timeout);
    reports.push_back(answer.at("report").get<UsageReport>());
  });
  co_return reports;
}

Task<Json> OtherNodesOverPeers::answer_events(Json asked) const {
  co_return Json(co_await core_.events().on_this_node(asked.at("filter").get<FleetEventFilter>(),
                                                      asked.at("after")));
}

Task<FleetEvents::Pages> OtherNodesOverPeers::fleet_events(FleetEventFilter filter,
                                                           FleetCursor cursor) {
  FleetEvents::Pages pages;
  const auto ask = [&](Member member) -> Task<void> {
    const Json asked{{"filter", filter}, {"after", cursor.of(member.name)}};
    const Json answer =
        co_await neighbours_.peers().call(member, events_verb, asked, Neighbours::brief_timeout);
    pages[member.name] = answer.get<FleetEventPage>();
  };
  std::vector<Task<void>> calls;
  for (const Member& member : neighbours_.all()) {
    if (member.offer) calls.push_back(discard(error_from(ask(member))));
  }
  co_await all_at_once(std::move(calls));
  co_return pages;
}

Task<Json> OtherNodesOverPeers::reach_snapshot(Json asked) const {
  const std::string id = asked.at("id");
  const Node::OwnerLocation location = co_await neighbours_.node().locate(id, true);
  if (location.elsewhere) {
    co_return co_await neighbours_.peers().call(*location.elsewhere, snapshot_verb, asked,
                                                snapshot_call_timeout);
  }
  const Caller caller{asked.at("tenant"), {asked.at("principal"), asked.at("request_id")}};
  const Snapshot found = co_await core_.snapshots().get(caller, std::nullopt, id);
  if (asked.at("removes").get<bool>()) co_await core_.snapshots().remove(caller, found.sandbox, id);
  co_return Json(found);
}

Task<Snapshot> OtherNodesOverPeers::snapshot(Caller caller, std::string id) {
  co_return (co_await reach_snapshot(snapshot_call(caller, id, false))).get<Snapshot>();
}

Task<void> OtherNodesOverPeers::remove_snapshot(Caller caller, Snapshot snapshot) {
  co_await reach_snapshot(snapshot_call(caller, snapshot.id, true));
}

Task<Json> OtherNodesOverPeers::answer_pools(Json asked) const {
  if (asked.contains("release")) {
    core_.pools().require_release_unused(asked.at("release"));
  } else {
    core_.pools().require_template_unused({asked.at("tenant"), asked.at("name")});
  }
  co_return Json::object();
}

bool OtherNodesOverPeers::has_old_nodes() const {
  return neighbours_.node().format() < cluster_format::rotated_tokens;
}

}  // namespace airlock::cluster
