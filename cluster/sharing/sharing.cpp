#include "cluster/sharing/sharing.hpp"

#include "cluster/membership/identity.hpp"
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

  Task<bool> is_newcomer() const {
    co_return !co_await services.on_pool([&] { return exists(mark); });
  }

  Task<void> load() {
    co_await services.access.recover();
    if (co_await is_newcomer()) {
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
  /// With it, the node's files are copies, and what etcd lacks has been deleted.
  Path mark = services.data.cluster() / "brought-along";
  Neighbours neighbours;
  ClusterQuotas quotas;
  ClusterAccess access;
  ClusterCatalog templates;
  OtherNodesOverPeers other_nodes;
};

Sharing::Sharing(const NodeSurroundings& surroundings, Node& node, TemplateCatalog& catalog)
    : parts_(std::make_unique<Parts>(surroundings, node, catalog)) {}

Sharing::~Sharing() = default;

Task<void> Sharing::require_fit() {
  if (!co_await parts_->is_newcomer()) co_return;
  co_await once_available(parts_->services.runtime.clock,
                          [this] { return parts_->templates.require_bringable(); });
}

Task<void> Sharing::start() {
  const Runtime& runtime = parts_->services.runtime;
  co_await once_available(runtime.clock, [this] { return parts_->load(); });
  parts_->access.follow();
  parts_->templates.follow();
  spawn(runtime.io, parts_->quotas.keep_reporting());
}

}  // namespace airlock::cluster
