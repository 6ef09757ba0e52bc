#pragma once

#include "cluster/sharing/cluster_lists.hpp"
#include "service/history/redaction_requests.hpp"

namespace airlock::cluster {

/// Carries a redaction to every node, since a copy of a sandbox can have moved to any.
class ClusterRedactions {
 public:
  ClusterRedactions(Core& core, const Neighbours& neighbours, ClusterLists& lists);

  /// Implements OtherNodes::redact_copies().
  Task<void> redact(Caller caller, std::string process, std::vector<Redaction>& done);

 private:
  Task<Json> answer(Json asked) const;
  Task<void> ask_all(Json asked, std::vector<Redaction>& done) const;

  Core& core_;
  const Neighbours& neighbours_;
  ClusterLists& lists_;
};

}  // namespace airlock::cluster
