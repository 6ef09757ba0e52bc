#pragma once

#include "cluster/sharing/cluster_lists.hpp"
#include "service/history/history_requests.hpp"

namespace airlock::cluster {

/// Gathers a tenant's audit export, one sandbox after the other, each from its owner.
class ClusterAudit {
 public:
  ClusterAudit(const NodeSurroundings& around, const Neighbours& neighbours, ClusterLists& lists);

  Task<HistoryRequests::Pieces> relay(replay::AuditRequest& request);

 private:
  struct Export;

  /// An export of one of this node's chains, kept between the calls that page through it.
  struct Reading {
    HistoryRequests::Pieces pieces;
    Instant used_at;
  };

  Task<std::string> next_piece(std::shared_ptr<Export> progress);
  Task<Json> call(std::string node, Json asked);
  Task<Json> answer(Json asked);
  Task<Json> read_on(HistoryRequests::Pieces pieces);

  Core& core_;
  const Neighbours& neighbours_;
  ClusterLists& lists_;
  std::map<std::string, Reading> readings_;
};

}  // namespace airlock::cluster
