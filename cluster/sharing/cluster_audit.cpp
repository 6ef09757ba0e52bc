#include "cluster/sharing/cluster_audit.hpp"

#include "service/node_services.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* audit_verb = "relay audit";
constexpr std::size_t audited_per_page = 1000;
constexpr std::size_t relayed_bytes_usual = 256 * 1024;

// A call may wait for a move, or check a gibibyte of output. A reading waits for a slow client.
constexpr std::chrono::minutes audit_timeout{10};

}  // namespace

struct ClusterAudit::Export {
  Json request;
  std::map<std::string, std::string> remaining;  ///< Sandboxes, each with its node when listed.
  Json rest;  ///< The request that continues the current sandbox, or null.
};

ClusterAudit::ClusterAudit(const NodeSurroundings& around, const Neighbours& neighbours,
                           ClusterLists& lists)
    : core_(around.core), neighbours_(neighbours), lists_(lists) {
  around.peers.serve(audit_verb, std::bind_front(&ClusterAudit::answer, this));
}

Task<HistoryRequests::Pieces> ClusterAudit::relay(replay::AuditRequest& request) {
  const auto progress = std::make_shared<Export>();
  progress->request = {{"tenant", request.tenant},
                       {"since", request.period.since},
                       {"until", request.period.until},
                       {"output", request.with_output}};
  std::set<std::string> missing;
  for (std::optional<std::string> after = ""; after;) {
    const Page<Sandbox> page = co_await lists_.sandboxes(
        request.tenant.value(), {audited_per_page, *after, true}, {.includes_deleted = true});
    for (std::size_t at = 0; at < page.items.size(); ++at)
      progress->remaining[page.items[at].id] = page.nodes[at];
    missing.insert(page.missing_nodes.begin(), page.missing_nodes.end());
    after = page.next;
  }
  request.missing_nodes.assign(missing.begin(), missing.end());
  progress->remaining[tenant_stream(*request.tenant)] = neighbours_.node().name();
  co_return HistoryRequests::Pieces([this, progress] { return next_piece(progress); });
}

Task<std::string> ClusterAudit::next_piece(std::shared_ptr<Export> progress) {
  std::string piece;
  while (piece.empty() && !(progress->rest.is_null() && progress->remaining.empty())) {
    Json asked = progress->rest;
    if (asked.is_null()) {
      const auto next = progress->remaining.extract(progress->remaining.begin());
      asked = progress->request;
      asked.update({{"sandbox", next.key()}, {"node", next.mapped()}});
    }
    const Json answered = co_await call(asked.at("node"), asked);
    piece = answered.at("lines");
    progress->rest = answered.at("rest");
  }
  co_return piece;
}

Task<Json> ClusterAudit::call(std::string node, Json asked) {
  const Node& own = neighbours_.node();
  const auto member = own.members().find(node);
  if (node == own.name() || member == own.members().end())
    co_return co_await answer(std::move(asked));
  co_return co_await neighbours_.peers().call(member->second, audit_verb, std::move(asked),
                                              audit_timeout);
}

Task<Json> ClusterAudit::answer(Json asked) {
  if (asked.contains("reading")) {
    const auto reading = readings_.extract(asked.at("reading").get<std::string>());
    if (!reading)
      throw Failure(Errc::service_unavailable, "a node has lost its place in the export");
    co_return co_await read_on(reading.mapped().pieces);
  }
  const std::string sandbox = asked.at("sandbox");
  Node::OwnerLocation location{.sandbox = sandbox};
  // Every node has a tenant's own chain.
  if (!sandbox.starts_with(tenant_stream_prefix)) {
    location = co_await neighbours_.node().locate(sandbox, true);
  }
  if (location.elsewhere) {
    co_return co_await neighbours_.peers().call(*location.elsewhere, audit_verb, asked,
                                                audit_timeout);
  }
  if (location.sandbox.empty())
    co_return Json{{"lines", ""}, {"rest", nullptr}};  // Retention took it.
  co_return co_await read_on(
      core_.history().relay_audit({sandbox,
                                   asked.at("tenant").get<std::string>(),
                                   {asked.at("since").get<std::optional<Instant>>(),
                                    asked.at("until").get<std::optional<Instant>>()},
                                   asked.at("output").get<bool>()}));
}

Task<Json> ClusterAudit::read_on(HistoryRequests::Pieces pieces) {
  std::string lines;
  while (lines.size() < relayed_bytes_usual) {
    const std::string piece = co_await pieces();
    if (piece.empty()) co_return Json{{"lines", lines}, {"rest", nullptr}};
    lines += piece;
  }
  const Instant now = core_.runtime().clock.now();
  std::erase_if(readings_,
                [&](const auto& entry) { return entry.second.used_at + audit_timeout < now; });
  const std::string id = core_.node_services().new_id("");
  readings_[id] = {std::move(pieces), now};
  co_return Json{{"lines", lines},
                 {"rest", {{"node", neighbours_.node().name()}, {"reading", id}}}};
}

}  // namespace airlock::cluster
