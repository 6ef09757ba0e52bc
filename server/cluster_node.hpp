#pragma once

#include "cluster/blobs/blob_folder_store.hpp"
#include "cluster/clients/marked_store.hpp"
#include "cluster/membership/watchdog_fence.hpp"
#include "cluster/sharing/sharing.hpp"
#include "http/cluster/cluster_router.hpp"
#include "server/cluster_stores.hpp"

namespace airlock {

/// Founds the cluster, or gives the data directory its key. Call it before a Server is made.
/// False if a signal has ended the wait for etcd.
bool agree_with_cluster(const ClusterSettings& settings, const DataDirectory& data);

/// The components that a server has only as a node of a cluster, which may be one of one.
class ClusterNode {
 public:
  /// The rest of the server, which outlives this.
  struct Host {
    const ServeOptions& options;
    const DataDirectory& data;
    Core& core;
    TemplateCatalog& templates;
    const http::Credentials& credentials;
    http::Api& api;
  };

  ClusterNode(const ClusterSettings& settings, const Host& host);

  /// Await it before Core::recover(). It waits for as long as a service is out of reach.
  Task<void> join();
  /// Await it after Core::drain().
  Task<void> leave();

  cluster::Node& node() { return node_; }
  http::Handler& router() { return router_; }

 private:
  [[nodiscard]] std::vector<std::string> service_urls() const;
  Task<void> keep_services_reserved();

  Runtime runtime_;
  ClusterStores stores_;
  cluster::MarkedStore objects_;
  cluster::BlobFolderStore folder_store_;
  http::HttpPeers peers_;
  cluster::WatchdogFence fence_;
  cluster::NodeSurroundings surroundings_;
  cluster::Node node_;
  cluster::Sharing sharing_;
  http::ClusterRouter router_;
};

}  // namespace airlock
