#pragma once

#include <deque>

#include "cluster/clients/coordinator.hpp"
#include "tests/simulation/cluster/network.hpp"

namespace airlock::simulation {

/// The servers' side: keys with revisions, leases, and the changes that have not been compacted.
class FakeEtcd {
 public:
  struct Stored {
    std::string value;
    cluster::Revision revision = 0;
    cluster::LeaseId lease = 0;
  };

  explicit FakeEtcd(World& world) : world_(world) {}

  cluster::Outcome take(const cluster::Step& step);
  cluster::LeaseId grant_lease(Duration length);
  bool renew_lease(cluster::LeaseId id);
  /// Those of whole revisions. Throws if they have been compacted.
  [[nodiscard]] std::vector<cluster::Entry> changes_after(const std::string& prefix,
                                                          cluster::Revision after) const;
  [[nodiscard]] std::vector<cluster::Entry> read(const cluster::Read& asked) const;

  /// While etcd has no leader no lease ends, and a new leader renews them all.
  void extend_leases(Duration outage);
  void compact();

  std::map<std::string, Stored> entries;
  cluster::Revision revision = 1;
  std::function<void(const cluster::Entry&)> on_change;

 private:
  struct Lease {
    Duration length;
    std::shared_ptr<void> expiry;
  };

  [[nodiscard]] bool holds(const cluster::Guard& guard) const;
  void apply(const std::vector<cluster::Change>& changes);
  void expire_after(cluster::LeaseId id, Duration delay);

  World& world_;
  std::map<cluster::LeaseId, Lease> leases_;
  cluster::LeaseId last_lease_ = 0;
  std::deque<cluster::Entry> changes_;
  cluster::Revision compacted_ = 0;
};

/// A node's side. Its site must be notified of changes.
class FakeCoordinator final : public cluster::Coordinator {
 public:
  FakeCoordinator(Site& site, Network& network, FakeEtcd& etcd)
      : site_(site), network_(network), etcd_(etcd) {}

  Task<cluster::Outcome> take(cluster::Step step) override;
  Task<cluster::LeaseId> grant_lease(std::chrono::seconds length) override;
  Task<bool> renew_lease(cluster::LeaseId lease) override;
  Task<std::vector<cluster::Entry>> next_changes(std::string prefix,
                                                 cluster::Revision revision) override;

 private:
  Site& site_;
  Network& network_;
  FakeEtcd& etcd_;
};

}  // namespace airlock::simulation
