#pragma once

#include "service/files/file_requests.hpp"
#include "service/volumes/volume_keepers.hpp"

namespace airlock {

class TenantRequests;

/// What clients can do with their tenant's volumes. Refusals are thrown.
class VolumeRequests {
 public:
  static constexpr int size_mib_default = 20 * 1024;
  static constexpr int size_mib_min = 16;
  static constexpr int size_mib_max = 128 * 1024;

  VolumeRequests(const RequestContext& context, TenantRequests& tenants);

  Task<std::vector<Volume>> list(Caller caller) const;
  /// By its id or its name.
  Task<Volume> get(Caller caller, std::string reference) const;
  /// A repeat with the same `scoped_key`, unless that is empty, gets the same volume.
  Task<Volume> create(Caller caller, std::string scoped_key, std::string name, int size_mib);

  // In a cluster, these three are for the node that has the volume.

  /// What it takes of the host's disk.
  Task<std::int64_t> stored_bytes(const Volume& volume) const;
  /// Refused while a sandbox mounts it.
  Task<void> remove(Caller caller, std::string id);
  /// Wakes the volume, and returns the scope in which its files are the only ones.
  Task<FileScope> open(Caller caller, std::string id);

  /// Reaches only the volumes on this host.
  [[nodiscard]] VolumeAccess& keepers() { return keepers_; }

 private:
  Task<Volume> enlist(const Caller& caller, Volume wanted) const;
  Task<void> unlist(const Caller& caller, const std::string& id) const;
  Task<void> make_keeper(const Caller& caller, const Volume& volume);

  RequestContext context_;
  TenantRequests& tenants_;
  VolumeKeepers keepers_;
  KeyedMutex names_;
};

}  // namespace airlock
