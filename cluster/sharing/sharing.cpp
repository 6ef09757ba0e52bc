#include "cluster/sharing/sharing.hpp"

#include <spdlog/spdlog.h>

#include "cluster/sharing/cluster_access.hpp"
#include "cluster/sharing/cluster_catalog.hpp"
#include "cluster/sharing/other_nodes_over_peers.hpp"

namespace airlock::cluster {

struct Sharing::Parts {
  Parts(const NodeSurroundings& around, Node& node, TemplateCatalog& catalog)
      : services(around.core.services()),
        neighbours(node, around.peers),
        quotas(around, neighbours),
        access(around, neighbours, quotas),
        templates(around, neighbours, catalog),
        other_nodes(around, neighbours) {
    services.quotas = &quotas;
    services.other_nodes = &other_nodes;
  }

  Task<void> load() {
    // From then on the node's files are copies, and what etcd lacks has been deleted.
    const Path mark = services.data.cluster() / "brought-along";
    if (!co_await services.on_pool([&] { return exists(mark); })) {
      co_await templates.bring_along();
      co_await access.bring_along();
      co_await services.on_pool([&] {
        make_folder(mark.parent_path());
        replace_file(mark, "");
      });
    }
    co_await access.load();
    co_await templates.load();
  }

  Services& services;
  Neighbours neighbours;
  ClusterQuotas quotas;
  ClusterAccess access;
  ClusterCatalog templates;
  OtherNodesOverPeers other_nodes;
};

Sharing::Sharing(const NodeSurroundings& surroundings, Node& node, TemplateCatalog& catalog)
    : parts_(std::make_unique<Parts>(surroundings, node, catalog)) {}

Sharing::~Sharing() = default;

Task<void> Sharing::start() {
  const Runtime& runtime = parts_->services.runtime;
  while (const std::optional<Error> error = co_await error_from(parts_->load())) {
    if (error->code != Errc::service_unavailable) throw Failure(*error);
    spdlog::warn("waiting to read the cluster's tenants and templates: {}", error->message);
    co_await runtime.clock.sleep(retry_delay);
  }
  parts_->access.follow();
  parts_->templates.follow();
  spawn(runtime.io, parts_->quotas.keep_reporting());
}

}  // namespace airlock::cluster
