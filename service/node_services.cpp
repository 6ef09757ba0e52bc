#include "service/node_services.hpp"

#include "actors/runners/capacity/disk_count.hpp"
#include "actors/runners/capacity/sandbox_counts.hpp"
#include "actors/runners/services.hpp"
#include "network/dialer.hpp"
#include "service/access/access_records.hpp"
#include "service/host/pool_store.hpp"
#include "service/other_nodes.hpp"
#include "service/templates/template_store.hpp"

namespace airlock {

Task<void> SharedEntities::recover() const {
  co_await access.recover();
  co_await templates.recover();
  co_await pools.recover();
}

NodeServices::NodeServices(Services& services, ChainTransfer& transfer, Dialer& dialer,
                           SharedEntities entities)
    : HostServices(static_cast<const HostServices&>(services)),
      chain_transfer(transfer),
      shared(entities),
      services_(services),
      dialer_(dialer) {}

Task<void> NodeServices::reserve_services(std::vector<std::string> urls) const {
  return dialer_.reserve_services(std::move(urls));
}

void NodeServices::attach(SandboxRegistry* registry) { services_.registry = registry; }

void NodeServices::attach(SharedQuotas* quotas, OtherNodes* other_nodes) {
  services_.quotas = quotas;
  services_.other_nodes = other_nodes;
}

void NodeServices::attach(VolumeAccess& volumes) { services_.volumes = &volumes; }

bool NodeServices::is_draining() const { return services_.draining; }

bool NodeServices::has_recovered() const { return services_.recovered; }

std::int64_t NodeServices::places_of(const std::string& tenant) const {
  return services_.sandbox_counts.places_of(tenant);
}

Task<void> NodeServices::require_disk_room() const { return services_.require_disk_room(); }

void NodeServices::note_change(const std::string& sandbox) const { services_.note_change(sandbox); }

void NodeServices::note_departure(const Sandbox& sandbox, std::int64_t revision) const {
  if (services_.other_nodes != nullptr) services_.other_nodes->note_departure(sandbox, revision);
}

void NodeServices::fill_in_bytes(Snapshot& snapshot) const {
  airlock::fill_in_bytes(data, snapshot);
}

Task<void> NodeServices::delete_sandbox(std::string id) const {
  const OperationQueued removal{new_id_within(id, id_prefix::operation),
                                OperationKind::delete_sandbox};
  co_await services_.entities.submit(id, RequestOperation{removal}, {});
}

Task<void> NodeServices::record_side_branch(std::string sandbox, SideBranchFound branch) const {
  co_await services_.entities.submit(std::move(sandbox), std::move(branch), {});
}

}  // namespace airlock
