#include "service/sandboxes/snapshot_requests.hpp"

#include "actors/runners/capacity/disk_count.hpp"
#include "service/internals.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

Page<Snapshot> with_bytes(const DataDirectory& data, Page<Snapshot> page) {
  for (Snapshot& snapshot : page.items) fill_in_bytes(data, snapshot);
  return page;
}

/// Whether the snapshot was taken with its sandbox's variables. It waits for the disk.
bool has_kept_environment(const Services& services, const std::string& id) {
  const std::optional<Snapshot> snapshot = services.views.snapshot(id);
  if (!snapshot || services.views.find<Sandbox>(snapshot->sandbox).spec.env_names.empty()) {
    return false;
  }
  return std::ranges::any_of(services.log.read_stream(snapshot->sandbox), [&](const Event& event) {
    if (event.type != OperationQueued::type) return false;
    const auto queued = event.data.get<OperationQueued>();
    return queued.snapshot == id && queued.keeps_environment;
  });
}

}  // namespace

Task<Snapshot> SnapshotRequests::get(Caller caller, std::optional<std::string> sandbox,
                                     std::string id) const {
  co_return co_await services_.on_pool([&] {
    std::optional<Snapshot> found = services_.views.snapshot(id);
    if (!found || found->sandbox != sandbox.value_or(found->sandbox) ||
        services_.views.find<Sandbox>(found->sandbox).tenant != caller.tenant) {
      throw Failure(Errc::not_found, "there is no snapshot " + id);
    }
    fill_in_bytes(services_.data, *found);
    return *found;
  });
}

Task<Snapshot> SnapshotRequests::find(Caller caller, std::string id) const {
  return services_.other_nodes != nullptr
             ? services_.other_nodes->snapshot(std::move(caller), std::move(id))
             : get(std::move(caller), std::nullopt, std::move(id));
}

Task<Page<Snapshot>> SnapshotRequests::list(Caller caller, std::optional<std::string> sandbox,
                                            PageRequest page) const {
  if (services_.other_nodes != nullptr && !sandbox) {
    co_return co_await services_.other_nodes->snapshots(caller.tenant, std::nullopt, page);
  }
  co_return co_await services_.on_pool([&] {
    if (sandbox && services_.views.find<Sandbox>(*sandbox).tenant != caller.tenant) {
      throw Failure(no_such_sandbox(*sandbox));
    }
    return with_bytes(services_.data,
                      services_.views.snapshots(sandbox.value_or(caller.tenant), page));
  });
}

Task<Page<Snapshot>> SnapshotRequests::named(Caller caller, std::string name,
                                             PageRequest page) const {
  if (services_.other_nodes != nullptr) {
    co_return co_await services_.other_nodes->snapshots(caller.tenant, name, page);
  }
  co_return co_await services_.on_pool(
      [&] { return services_.views.snapshots_named(caller.tenant, name, page); });
}

Task<Environment> SnapshotRequests::kept_environment(std::string id) const {
  co_return co_await services_.on_pool([&] {
    const bool has_some = services_.secrets.has(id, id) || has_kept_environment(services_, id);
    return has_some ? services_.secrets.get(id, id) : Environment{};
  });
}

Task<void> SnapshotRequests::remove(Caller caller, std::string sandbox, std::string id) const {
  co_await get(caller, sandbox, id);
  co_await services_.entities.submit(sandbox, DeleteSnapshot{id}, caller.cause);
  co_await services_.on_pool([&] { services_.secrets.erase_all_of(id); });
  co_await services_.vmm.remove(services_.data.snapshots() / id);
}

Task<void> SnapshotRequests::remove(Caller caller, Snapshot found) const {
  return services_.other_nodes != nullptr
             ? services_.other_nodes->remove_snapshot(std::move(caller), std::move(found))
             : remove(std::move(caller), found.sandbox, found.id);
}

}  // namespace airlock
