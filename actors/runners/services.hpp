#pragma once

#include "actors/entity/entities.hpp"
#include "actors/runners/host_services.hpp"
#include "actors/runners/settings.hpp"
#include "base/usage.hpp"
#include "events/log/disk_reserve.hpp"
#include "events/log/secret_store.hpp"
#include "projections/tenant_directory.hpp"

namespace airlock {

class AccessRecords;
class SandboxCounts;
class DiskAccounts;
class OtherNodes;
class SandboxRegistry;
class SharedQuotas;
class Vault;
class VolumeAccess;

/// What a tenant wants room on the disk for.
enum class DiskClaim {
  run,     ///< To resume or wake a guest.
  boot,    ///< To boot a guest, which ends the processes that were writing.
  create,  ///< A new sandbox.
  store,   ///< A snapshot, a fork's image, an upload or a build.
};

/// Throws if what is left of the disk should be kept for the log.
void require_disk_room(const HostRoom& room);

/// What the core's coroutines work with. It outlives them all.
struct Services : HostServices {
  CoreSettings settings;
  HostProbe host_room;
  const SecretStore& secrets;
  Vault& vault;
  Entities& entities;
  AccessRecords& access;
  const TenantDirectory& tenants;
  SandboxCounts& sandbox_counts;

  // Null on a single host.
  SandboxRegistry* registry = nullptr;
  SharedQuotas* quotas = nullptr;
  OtherNodes* other_nodes = nullptr;

  VolumeAccess* volumes = nullptr;  ///< The Core sets it.
  DiskAccounts* disk = nullptr;     ///< Null until Core::watch_host().
  bool recovered = false;           ///< All sandboxes of the previous server are recovered.
  bool draining = false;
  mutable HostRoom last_room;
  mutable Instant last_room_at;

  /// Tells the cluster, if there is one, that there is something to upload.
  void note_change(const std::string& sandbox) const;

  /// The host's free memory and disk, cached briefly so that a burst of requests shares one probe.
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
};

}  // namespace airlock
