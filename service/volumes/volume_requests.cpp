#include "service/volumes/volume_requests.hpp"

#include <fmt/core.h>

#include "actors/runners/capacity/disk_count.hpp"
#include "guest/protocol/volumes.hpp"
#include "service/access/access_records.hpp"
#include "service/access/tenant_requests.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/network_checks.hpp"
#include "service/volumes/volume_mounts.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

Caller as_keeper(Caller caller) {
  caller.sees_keepers = true;
  return caller;
}

int free_volume_port(const Tenant& tenant) {
  for (int number = 0; number < protocol::volume_ports; ++number) {
    const int port = protocol::volume_port_first + number;
    if (std::ranges::count(tenant.volumes, port, &Volume::port) == 0) return port;
  }
  throw Failure(Errc::quota_exceeded,
                fmt::format("a tenant may have {} volumes; remove one", protocol::volume_ports));
}

}  // namespace

VolumeRequests::VolumeRequests(const RequestContext& context, TenantRequests& tenants)
    : context_(context),
      tenants_(tenants),
      keepers_(context),
      names_(context.services.runtime.io) {}

Task<std::vector<Volume>> VolumeRequests::list(Caller caller) const {
  co_await context_.services.access.tenant_entities().catch_up();
  co_return tenants_.settings_of(caller.tenant).volumes;
}

Task<Volume> VolumeRequests::get(Caller caller, std::string reference) const {
  return find_volume(context_.services, std::move(caller.tenant), std::move(reference));
}

Task<Volume> VolumeRequests::enlist(const Caller& caller, Volume wanted) const {
  Volume listed;
  co_await tenants_.update(caller.cause, caller.tenant, [&](Tenant& tenant) {
    const auto repeated = std::ranges::find(tenant.volumes, wanted.key, &Volume::key);
    if (!wanted.key.empty() && repeated != tenant.volumes.end()) {
      if (repeated->name != wanted.name || repeated->size_mib != wanted.size_mib)
        throw Failure(Errc::idempotency_conflict, "this key was used for a different request");
      listed = *repeated;
      return;
    }
    if (tenant.volume(wanted.name) != nullptr)
      throw Failure(Errc::conflict, "there is a volume " + wanted.name + " already");
    wanted.port = free_volume_port(tenant);
    listed = tenant.volumes.emplace_back(wanted);
  });
  co_return listed;
}

Task<void> VolumeRequests::unlist(const Caller& caller, const std::string& id) const {
  co_await tenants_.update(caller.cause, caller.tenant, [&](Tenant& tenant) {
    std::erase_if(tenant.volumes, [&](const Volume& one) { return one.id == id; });
  });
}

Task<void> VolumeRequests::make_keeper(const Caller& caller, const Volume& volume) {
  const Accepted accepted = co_await context_.sandboxes.create(
      caller, std::nullopt, VolumeKeepers::spec_for(volume), {},
      {.deletes_on_failure = true, .steps = {.follows_work = false}, .id = keeper_of(volume.id)});
  co_await context_.sandboxes.outcome(caller, accepted);
}

// The name comes first and goes last, so a crash leaves no keeper that nobody can remove.
Task<Volume> VolumeRequests::create(Caller caller, std::string scoped_key, std::string name,
                                    int size_mib) {
  const Services& services = context_.services;
  if (!is_access_name(name, "-_.") || name.starts_with(id_prefix::volume)) {
    throw Failure(Errc::invalid_request,
                  "a volume's name has up to 64 letters, digits, hyphens, underscores and dots, "
                  "starts with a letter or a digit, and does not start with vol_",
                  {{"field", "name"}});
  }
  require_upgraded_nodes(services, "volumes");
  tenants_.require_known_limits(caller.tenant);
  const KeyedMutex::Lock lock = co_await names_.lock(caller.tenant + '/' + name);
  const Volume wanted{
      .id = services.new_id(id_prefix::volume),
      .name = name,
      .size_mib = size_mib,
      .created_at = services.runtime.clock.now(),
      .key = scoped_key.empty() ? "" : context_.gate.stream_of(caller.tenant, scoped_key)};
  const Volume volume = co_await enlist(caller, wanted);
  if (volume.id == wanted.id) {
    if (const std::optional<Error> error = co_await error_from(make_keeper(caller, volume))) {
      const bool may_exist =
          (co_await services.read<Sandbox>(keeper_of(volume.id))).provision.has_value();
      if (!may_exist) co_await unlist(caller, volume.id);
      throw Failure(*error);
    }
  }
  co_await services.volumes->wake({caller.tenant, volume.id});
  co_return volume;
}

Task<std::int64_t> VolumeRequests::stored_bytes(const Volume& volume) const {
  const Path disk = context_.services.data.sandboxes() / keeper_of(volume.id) / machine_file::disk;
  return context_.services.on_pool([disk] { return allocated_bytes(disk); });
}

Task<void> VolumeRequests::remove(Caller caller, std::string id) {
  const Volume volume = co_await get(caller, id);
  const KeyedMutex::Lock lock = co_await names_.lock(caller.tenant + '/' + volume.name);
  const SandboxRequests& sandboxes = context_.sandboxes;
  const Page<Sandbox> users = co_await sandboxes.list(caller, {1}, {.selection = {.volume = id}});
  if (!users.items.empty()) {
    throw Failure(Errc::conflict,
                  fmt::format("{} mounts the volume {}; `airlock ls --volume {}` lists all that do",
                              users.items.front().id, volume.name, volume.name));
  }
  if (const std::string keeper = keeper_of(id);
      (co_await context_.services.read<Sandbox>(keeper)).exists()) {
    co_await sandboxes.outcome(caller,
                               co_await sandboxes.request(as_keeper(caller), std::nullopt, keeper,
                                                          {OperationKind::delete_sandbox}));
  }
  co_await unlist(caller, id);
  keepers_.forget(id);
}

Task<FileScope> VolumeRequests::open(Caller caller, std::string id) {
  co_await keepers_.wake({caller.tenant, id});
  // That user owns new files, as on E2B.
  co_return FileScope{as_keeper(std::move(caller)), keeper_of(id), "1000:1000", true};
}

}  // namespace airlock
