#pragma once

#include "base/keyed_mutex.hpp"
#include "cluster/membership/identity.hpp"
#include "cluster/node.hpp"
#include "cluster/records.hpp"
#include "service/chain_transfer.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// The dependencies and state that all components of a Node share.
struct Context : NodeSurroundings {
  Context(const NodeSurroundings& around, NodeSettings chosen);

  NodeSettings settings;
  NodeServices& services;
  ChainTransfer& chain_transfer;
  Clock& clock;
  NodeIdentity identity;
  Revision generation = 0;
  /// The cluster's format version, updated by the Roster. It may lag, which is safe.
  int format = cluster_format::whole_images;
  /// By sandbox. Held while one is created here, arrives, leaves or is cleared away.
  KeyedMutex move_locks;

  /// A guard that fails once the cluster has given this node up, or the node has rejoined.
  [[nodiscard]] Guard own_generation() const { return {key::nodes + settings.name, generation}; }

  Task<std::optional<OwnerEntry>> owner_entry_of(std::string sandbox);
  /// Replaces or removes the record of one of this node's sandboxes, or throws.
  Task<OwnerEntry> amend(OwnerEntry owner_entry, std::optional<OwnerRecord> owner);
  /// The sandbox ids under an index prefix, such as key::held_by().
  Task<std::vector<std::string>> ids_in(std::string index);
  /// The ownership epoch in this node's copy of the sandbox's chain. Zero if it has no copy.
  Task<std::uint64_t> epoch_of(std::string sandbox) const;

  /// The prefix of a sandbox's objects in the object store.
  [[nodiscard]] std::string objects_of(const std::string& sandbox) const {
    return "sandboxes/" + identity.cluster + '/' + sandbox + '/';
  }

  /// Runs `work` now, and again after each `rest`. Failures are logged when they change.
  void repeat(const char* what, Duration rest, std::function<Task<void>()> work);
};

Failure given_up_failure();

}  // namespace airlock::cluster
