#pragma once

#include "cluster/sharing/cluster_quotas.hpp"
#include "cluster/sharing/replica.hpp"
#include "service/access/access_records.hpp"

namespace airlock::cluster {

/// Tenants and tokens in etcd: `access/tenants/<name>` and `access/tokens/<id>`.
/// Each state of a tenant also stays in `access/past/`, so that a node that was down records all.
class ClusterAccess final : public SharedAccess {
 public:
  ClusterAccess(const NodeSurroundings& around, const Neighbours& neighbours,
                ClusterQuotas& quotas);

  /// Adds those of this host that the cluster lacks, and its revocations. It can be repeated.
  Task<void> bring_along();
  Task<void> load() { return replica_.catch_up(); }
  void follow();

  Task<void> put(std::function<Tenant()> make) override;
  Task<void> put(std::function<ApiToken()> make) override;
  Task<void> catch_up() override { return replica_.glance(); }
  [[nodiscard]] bool has_old_nodes() const override;

 private:
  void apply(const Entry& entry);
  void renew_trust();

  AccessRecords& records_;
  const Node& node_;
  Clock& clock_;
  ClusterQuotas& quotas_;
  Replica replica_;
  Alarm end_of_trust_;
};

}  // namespace airlock::cluster
