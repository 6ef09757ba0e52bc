#pragma once

#include "cluster/sharing/cluster_audit.hpp"
#include "cluster/sharing/cluster_lists.hpp"
#include "cluster/sharing/cluster_redactions.hpp"
#include "cluster/sharing/cluster_volumes.hpp"
#include "service/other_nodes.hpp"

namespace airlock::cluster {

/// Implements OtherNodes with calls to peers, and answers the same calls from them.
class OtherNodesOverPeers final : public OtherNodes {
 public:
  OtherNodesOverPeers(const NodeSurroundings& around, const Neighbours& neighbours);

  Task<Page<Sandbox>> sandboxes(std::string tenant, PageRequest page,
                                SandboxFilter filter) override {
    return lists_.sandboxes(std::move(tenant), std::move(page), std::move(filter));
  }
  Task<Page<Snapshot>> snapshots(std::string tenant, std::optional<std::string> name,
                                 PageRequest page) override {
    return lists_.snapshots(std::move(tenant), std::move(name), std::move(page));
  }
  Task<void> redact_copies(Caller caller, std::string process,
                           std::vector<Redaction>& done) override {
    return redactions_.redact(std::move(caller), std::move(process), done);
  }
  Task<HistoryRequests::Pieces> relay_audit(replay::AuditRequest& request) override {
    return audit_.relay(request);
  }
  void note_departure(const Sandbox& sandbox, Revision revision) override {
    lists_.own().note_departure(sandbox, revision);
  }

  Task<void> add_usage(UsageByTenant& usage) override;
  Task<std::vector<UsageReport>> usage_reports(UsageQuery query) override;
  Task<FleetEvents::Pages> fleet_events(FleetEventFilter filter, FleetCursor cursor) override;
  Task<Snapshot> snapshot(Caller caller, std::string id) override;
  Task<void> remove_snapshot(Caller caller, Snapshot snapshot) override;
  [[nodiscard]] bool has_old_nodes() const override;

 private:
  Task<Json> answer_usage(Json asked) const;
  Task<Json> answer_usage_report(Json asked) const;
  Task<Json> answer_events(Json asked) const;
  /// Only nodes of 0.1.0 ask, since they do not see the pools in etcd.
  Task<Json> answer_pools(Json asked) const;
  /// Gets, or removes, a snapshot on whichever node has it, and returns it.
  Task<Json> reach_snapshot(Json asked) const;

  Core& core_;
  const Neighbours& neighbours_;
  ClusterLists lists_;
  ClusterAudit audit_;
  ClusterVolumes volumes_;
  ClusterRedactions redactions_{core_, neighbours_, lists_};
};

}  // namespace airlock::cluster
