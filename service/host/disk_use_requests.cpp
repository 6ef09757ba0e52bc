#include "service/host/disk_use_requests.hpp"

#include "actors/runners/capacity/disk_accounts.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/history/retention.hpp"
#include "service/internals.hpp"

namespace airlock {

Task<DiskUseReport> DiskUseRequests::report(Caller caller) const {
  co_await accounts_.recount();
  const HostRoom host = co_await services_.on_pool(services_.host_room);
  DiskUseReport found{.host = accounts_.space(host)};
  const DiskCount& count = accounts_.last_count();
  for (const auto& [name, tenant] : services_.tenants.all()) {
    if (name != caller.tenant && !caller.is_operator()) continue;
    const TenantDiskUse use = count.contains(name) ? count.at(name) : TenantDiskUse{};
    const DiskRoom room = disk_room(found.host, use.total(), tenant.limits.disk_mib);
    found.tenants.push_back(
        {name, use, tenant.limits.disk_mib, std::max<std::int64_t>(room.bytes, 0)});
  }
  co_return found;
}

std::vector<std::string> DiskUseRequests::deleted_with_output(const Caller& caller) const {
  std::vector<std::string> ids = list_folder(services_.data.root() / "output");
  std::erase_if(ids, [&](const std::string& id) {
    if (!is_id(id, id_prefix::sandbox)) return true;
    const auto sandbox = services_.views.find<Sandbox>(id);
    return sandbox.exists() || (sandbox.tenant != caller.tenant &&
                                !(sandbox.tenant == builder_tenant && caller.is_operator()));
  });
  return ids;
}

Task<PurgedOutput> DiskUseRequests::purge(Caller caller, std::optional<std::string> sandbox) const {
  services_.require_serving();
  std::vector<std::string> ids;
  if (!sandbox) {
    ids = co_await services_.on_pool([&] { return deleted_with_output(caller); });
  } else if ((co_await services_.read<Sandbox>(*sandbox)).tenant == caller.tenant) {
    ids = {*sandbox};
  } else {
    throw Failure(no_such_sandbox(*sandbox));
  }
  PurgedOutput purged;
  for (const std::string& id : ids) {
    std::vector<std::string> sessions;
    co_await services_.on_pool([&] {
      for (std::string& name : list_folder(services_.data.output(id, ""))) {
        if (!is_session_id(name)) continue;
        if (!services_.views.find<Session>(name).has_finished_output()) continue;
        purged.bytes += allocated_bytes(services_.data.output(id, name));
        sessions.push_back(std::move(name));
      }
    });
    purged.sessions += std::ssize(sessions);
    co_await retention_.expire_now(std::move(sessions), caller.cause);
    // That of a sandbox which exists is what its steps and its auditors rely on.
    if (!(co_await services_.read<Sandbox>(id)).exists()) {
      purged.bytes +=
          co_await services_.on_pool([&] { return allocated_bytes(services_.data.record(id)); });
      co_await retention_.expire_record(id, caller.cause);
    }
    accounts_.note_change();
  }
  co_return purged;
}

Task<std::map<std::string, std::int64_t>> DiskUseRequests::base_snapshot_sizes(
    std::vector<Release> releases) const {
  std::set<std::string> keys;
  for (const Release& release : releases) {
    for (const BaseSnapshot& snapshot : release.snapshots) keys.insert(snapshot.key);
  }
  co_return co_await services_.on_pool([&] { return base_snapshot_bytes(services_.data, keys); });
}

}  // namespace airlock
