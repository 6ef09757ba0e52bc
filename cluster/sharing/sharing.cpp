#include "cluster/sharing/sharing.hpp"

#include <spdlog/spdlog.h>

#include "cluster/membership/identity.hpp"
#include "cluster/sharing/cluster_catalog.hpp"
#include "cluster/sharing/cluster_quotas.hpp"
#include "cluster/sharing/other_nodes_over_peers.hpp"
#include "service/access/access_records.hpp"
#include "service/host/pool_store.hpp"
#include "service/secrets/vault_store.hpp"

namespace airlock::cluster {
namespace {

/// A new limit holds only once the nodes have reported what the tenant uses.
class EtcdTenants final : public EtcdTable<Tenant> {
 public:
  EtcdTenants(EntityTable<Tenant>& table, Coordinator& coordinator, Replica& replica,
              ClusterQuotas& quotas)
      : EtcdTable(table, coordinator, replica, "access/tenants/"), quotas_(quotas) {}

  Task<void> put(Draft draft) override {
    EntityUpdate<Tenant> update;
    co_await EtcdTable::put([&] { return update = draft(); });
    co_await quotas_.note_new_limits(update.after);
  }

 private:
  ClusterQuotas& quotas_;
};

}  // namespace

struct Sharing::Parts {
  Parts(const NodeSurroundings& around, Node& node, TemplateCatalog& catalog)
      : services(around.core.node_services()),
        neighbours(node, around.peers),
        quotas(around, neighbours),
        replica(services.runtime, around.coordinator, neighbours, "access/",
                [this](const Entry& entry) {
                  tenants.apply(entry);
                  tokens.apply(entry);
                  pools.apply(entry);
                  secrets.apply(entry);
                }),
        template_replica(services.runtime, around.coordinator, neighbours, ClusterCatalog::prefix,
                         [this](const Entry& entry) { templates.apply_with_files(entry); }),
        tenants(access.tenant_entities(), around.coordinator, replica, quotas),
        tokens(access.token_entities(), around.coordinator, replica, "access/tokens/"),
        pools(services.shared.pools.entities(), around.coordinator, replica, "access/pools/"),
        secrets(services.shared.secrets.entities(), around.coordinator, replica, "access/secrets/"),
        templates(around, neighbours, template_replica, catalog),
        other_nodes(around, neighbours) {
    services.attach(&quotas, &other_nodes);
  }

  Task<bool> needs_import() const {
    co_return !co_await services.on_pool([&] { return exists(mark); });
  }

  [[nodiscard]] std::vector<Tenant> own_tenants() const {
    std::vector<Tenant> own;
    for (const auto& [name, tenant] : access.tenants()) {
      // Import the default tenant only if it has limits, or a new host's would hide an old one's.
      if (name != default_tenant || Json(tenant.limits) != Json(TenantLimits{}))
        own.push_back(tenant);
    }
    return own;
  }

  [[nodiscard]] std::vector<ApiToken> own_tokens() const {
    std::vector<ApiToken> own;
    for (const auto& [id, token] : access.tokens().all()) {
      if (id != given_token_id && (id != original_token_id || token.revoked_at))
        own.push_back(token);
    }
    return own;
  }

  Task<void> load() {
    co_await services.shared.recover();
    if (co_await needs_import()) {
      co_await templates.import_deletions();
      co_await pools.import_deletions();
      co_await secrets.import_deletions();
      co_await templates.import_with_files();
      co_await tenants.import_own(own_tenants());
      co_await tokens.import_own(own_tokens());
      co_await secrets.import_own(services.shared.secrets.all());
      co_await services.on_pool([&] {
        make_folder(mark.parent_path());
        replace_file(mark, "");
      });
    }
    // At every start, since a node of 0.1.0 has the mark and still has pools of its own.
    co_await pools.import_own(services.shared.pools.all());
    co_await template_replica.catch_up();
    co_await tenants.start_mirroring();
    co_await tokens.start_mirroring();
    co_await templates.start_mirroring();
    co_await pools.start_mirroring();
    co_await secrets.start_mirroring();
  }

  void renew_trust() {
    access.tokens().set_outdated(false);
    end_of_trust =
        services.runtime.clock.after(neighbours.node().settings().trust_tokens_for, [this] {
          spdlog::error(
              "this node may have missed revocations, and takes no token until it reaches etcd");
          access.tokens().set_outdated(true);
        });
  }

  NodeServices& services;
  AccessRecords& access = services.shared.access;

  /// Exists once this host's entities are imported. From then on, one that etcd lacks was deleted.
  Path mark = services.data.cluster() / "brought-along";

  Neighbours neighbours;
  ClusterQuotas quotas;
  Replica replica;
  Replica template_replica;  ///< Nodes of 0.1.0 follow the two prefixes apart.
  EtcdTenants tenants;
  EtcdTable<ApiToken> tokens;
  EtcdTable<PoolSetting> pools;
  EtcdTable<Secret> secrets;
  ClusterCatalog templates;
  OtherNodesOverPeers other_nodes;
  Alarm end_of_trust;
};

Sharing::Sharing(const NodeSurroundings& surroundings, Node& node, TemplateCatalog& catalog)
    : parts_(std::make_unique<Parts>(surroundings, node, catalog)) {}

Sharing::~Sharing() = default;

Task<void> Sharing::require_fit() {
  if (!co_await parts_->needs_import()) co_return;
  co_await once_available(parts_->services.runtime.clock,
                          [this] { return parts_->templates.require_importable(); });
}

Task<void> Sharing::start() {
  Parts& parts = *parts_;
  const Runtime& runtime = parts.services.runtime;
  co_await once_available(runtime.clock, [&] { return parts.load(); });

  parts.renew_trust();
  // A check or two may fail before the trust ends.
  const Duration trust = parts.neighbours.node().settings().trust_tokens_for;
  parts.replica.follow(std::min(Replica::check_interval_usual, trust / 3),
                       [&parts] { parts.renew_trust(); });
  parts.template_replica.follow();
  spawn(runtime.io, parts.templates.collect_garbage());
  spawn(runtime.io, parts.quotas.keep_reporting());
}

}  // namespace airlock::cluster
