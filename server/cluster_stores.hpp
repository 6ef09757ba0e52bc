#pragma once

#include "cluster/alone/host_mirror.hpp"
#include "server/cluster_settings.hpp"

namespace airlock {

/// Where a node keeps its records and its uploads: etcd and S3 or, for a host that is alone, its
/// own disk and S3. What leaves the host is encrypted, unless Airlock 0.1.0 has founded the
/// cluster.
class ClusterStores {
 public:
  ClusterStores(const Runtime& runtime, const ClusterSettings& settings, const DataDirectory& data);

  /// Founds the cluster, restores the host, or gives the data directory the cluster's key. Await it
  /// before the log is opened. It waits for as long as a service that it needs is out of reach.
  Task<void> agree();
  /// Begins the work in the background. Await it before the node joins.
  Task<void> start();
  /// Uploads what is left of a lone host's records.
  Task<void> flush();

  cluster::Coordinator& records() {
    if (local_) return *local_;
    return sealed_etcd_ ? static_cast<cluster::Coordinator&>(*sealed_etcd_) : *etcd_;
  }
  cluster::ObjectStore& objects() {
    return sealed_bucket_ ? static_cast<cluster::ObjectStore&>(*sealed_bucket_) : s3_;
  }
  [[nodiscard]] std::vector<std::string> urls() const;

 private:
  Task<void> agree_on_encryption();

  Runtime runtime_;
  ClusterSettings settings_;
  DataDirectory data_;
  cluster::S3Store s3_;
  std::optional<cluster::EtcdCoordinator> etcd_;
  std::optional<cluster::LocalCoordinator> local_;
  std::optional<cluster::Keyring> keyring_;
  std::optional<cluster::HostMirror> mirror_;
  std::optional<cluster::SealedCoordinator> sealed_etcd_;
  std::optional<cluster::SealedStore> sealed_bucket_;
};

}  // namespace airlock
