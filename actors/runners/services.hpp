#pragma once

#include "actors/entity/entities.hpp"
#include "actors/runners/settings.hpp"
#include "actors/runners/tenant_directory.hpp"
#include "base/watchers.hpp"
#include "events/ids.hpp"
#include "events/log/data_directory.hpp"
#include "events/log/disk_reserve.hpp"
#include "events/log/secret_store.hpp"
#include "images/templates.hpp"
#include "projections/views.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

class AccessRecords;
class SandboxCounts;
class DiskAccounts;
class OtherNodes;
class SandboxRegistry;
class SharedQuotas;

/// What the host has free.
struct HostRoom {
  std::int64_t memory_mib = 0;
  std::int64_t disk_mib = 0;
  std::int64_t memory_total_mib = 0;
  std::int64_t disk_used_mib = 0;
};

/// What a tenant wants room on the disk for.
enum class DiskClaim {
  run,     ///< A guest is to go on where it was.
  boot,    ///< A guest is to start from its disk, with none of its writers.
  create,  ///< A new sandbox.
  store,   ///< A snapshot, a fork's image, an upload or a build.
};

/// Throws if what is left of the disk should be kept for the log.
void require_disk_room(const HostRoom& room);

/// It may block.
using HostProbe = std::function<HostRoom()>;

/// What the core's coroutines work with. It outlives them all.
struct Services {
  Runtime runtime;
  CoreSettings settings;
  DataDirectory data;
  RandomSource random;
  HostProbe host_room;
  Vmm& vmm;
  Templates& templates;
  const EventLog& log;
  const Views& views;
  const SecretStore& secrets;
  Entities& entities;
  Watchers& watchers;
  AccessRecords& access;
  const TenantDirectory& tenants;
  SandboxCounts& sandbox_counts;
  // Null on a single host.
  SandboxRegistry* registry = nullptr;
  SharedQuotas* quotas = nullptr;
  OtherNodes* other_nodes = nullptr;
  DiskAccounts* disk = nullptr;  ///< Null until Core::watch_host().
  bool recovered = false;        ///< Every sandbox that the last server left has been taken up.
  bool draining = false;
  mutable HostRoom last_room;
  mutable Instant last_room_at;

  template <class Work>
  auto on_pool(Work work) const {
    return blocking(runtime.pool, std::move(work));
  }

  template <class State>
  Task<State> read(std::string id) const {
    if (std::optional<State> state = views.find_in_memory<State>(id)) co_return std::move(*state);
    co_return co_await on_pool([&] { return views.find<State>(id); });
  }

  /// Tells the cluster, if there is one, that there is something to upload.
  void note_change(const std::string& sandbox) const;

  /// As it was a moment ago, so that a burst of requests shares one look.
  Task<HostRoom> recent_room() const;

  /// Throws if what is left of the disk should be kept for the log.
  Task<void> require_disk_room() const;

  /// Throws if the tenant has reached its limit on disk, or its share of the host's.
  Task<void> require_disk_share(std::string tenant, DiskClaim claim) const;

  /// With less than this available, VMs are suspended.
  [[nodiscard]] std::int64_t memory_reserve_mib(const HostRoom& room) const;

  void require_serving() const {
    if (draining) throw Failure(Errc::service_unavailable, "the server is shutting down");
  }

  [[nodiscard]] std::string new_id(std::string_view prefix) const {
    return make_id(prefix, runtime.clock.now(), random);
  }

  [[nodiscard]] std::string new_id_within(std::string_view sandbox, std::string_view prefix) const {
    return make_id_within(sandbox, prefix, runtime.clock.now(), random);
  }
};

/// How long an effect rests before it is tried again.
inline constexpr std::chrono::seconds retry_delay{1};

}  // namespace airlock
