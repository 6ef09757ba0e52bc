#pragma once

#include "actors/tenant_requests.hpp"
#include "cluster/sharing/cluster_quotas.hpp"
#include "cluster/sharing/replica.hpp"

namespace airlock::cluster {

/// Tenants and tokens in etcd: `access/tenants/<name>` and `access/tokens/<id>`.
class ClusterAccess final : public SharedAccess {
 public:
  ClusterAccess(const NodeSurroundings& around, const Neighbours& neighbours,
                ClusterQuotas& quotas);

  /// Adds those of this host that the cluster lacks, and its revocations. It can be repeated.
  Task<void> bring_along();
  Task<void> load() { return replica_.catch_up(); }
  void follow() { replica_.follow(); }

  Task<void> put_tenant(std::function<Tenant()> make) override;
  Task<void> put_token(std::function<ApiToken()> make) override;
  Task<void> catch_up() override { return replica_.glance(); }

 private:
  void apply(const Entry& entry);
  Task<void> put(std::function<Change()> make);

  TenantRequests& tenants_;
  ClusterQuotas& quotas_;
  Replica replica_;
};

}  // namespace airlock::cluster
