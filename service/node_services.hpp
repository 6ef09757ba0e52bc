#pragma once

#include "actors/runners/cluster_seams.hpp"
#include "actors/runners/host_services.hpp"

namespace airlock {

class AccessRecords;
class ChainTransfer;
class Dialer;
class OtherNodes;
class PoolStore;
class TemplateStore;
class VaultStore;
class VolumeAccess;
struct Services;

/// The entities that all nodes share.
struct SharedEntities {
  AccessRecords& access;
  TemplateStore& templates;
  PoolStore& pools;
  VaultStore& secrets;

  /// Puts what 0.1.0 kept in files into the log. It can be repeated.
  Task<void> recover() const;
};

/// All that a cluster may use of the core, besides the requests that any client can make.
/// For the I/O thread only.
class NodeServices : public HostServices {
 public:
  NodeServices(Services& services, ChainTransfer& transfer, Dialer& dialer,
               SharedEntities entities);

  ChainTransfer& chain_transfer;
  SharedEntities shared;

  /// Each attach() makes the core use that part of the cluster. Passing null detaches it.
  void attach(SandboxRegistry* registry);
  void attach(SharedQuotas* quotas, OtherNodes* other_nodes);
  /// Unlike the others, this one takes the place of the host's own.
  void attach(VolumeAccess& volumes);

  [[nodiscard]] bool is_draining() const;

  /// Whether every sandbox that the previous server left has been recovered, and so is counted.
  [[nodiscard]] bool has_recovered() const;

  /// The tenant's sandboxes here, with those that are about to be made.
  [[nodiscard]] std::int64_t places_of(const std::string& tenant) const;

  /// Forwarded to Services and OtherNodes.
  Task<void> require_disk_room() const;
  void note_change(const std::string& sandbox) const;
  void note_departure(const Sandbox& sandbox, std::int64_t revision) const;

  /// Measures a snapshot that 0.1.0 stored without its size. It waits for the disk.
  void fill_in_bytes(Snapshot& snapshot) const;

  /// Keeps guests away from the hosts of these URLs, in place of those of the last call.
  Task<void> reserve_services(std::vector<std::string> urls) const;

  Task<void> delete_sandbox(std::string id) const;
  Task<void> record_side_branch(std::string sandbox, SideBranchFound branch) const;

 private:
  Services& services_;
  Dialer& dialer_;
};

}  // namespace airlock
