#pragma once

#include "base/keyed_mutex.hpp"
#include "cluster/membership/identity.hpp"
#include "cluster/node.hpp"
#include "cluster/records.hpp"
#include "service/chain_transfer.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// What the parts of a Node work with.
struct Context : NodeSurroundings {
  Context(const NodeSurroundings& around, NodeSettings chosen);

  NodeSettings settings;
  NodeServices& services;
  ChainTransfer& chain_transfer;
  Clock& clock;
  NodeIdentity identity;
  Revision generation = 0;
  /// The cluster's format, which the Roster keeps. It may lag, and that is safe.
  int format = cluster_format::whole_images;
  /// Whoever makes a sandbox come or go takes its turn first.
  KeyedMutex move_locks;

  /// Fails once the node has been given up, or has joined again.
  [[nodiscard]] Guard own_generation() const { return {key::nodes + settings.name, generation}; }

  Task<std::optional<OwnerEntry>> owner_entry_of(std::string sandbox);
  /// Replaces or removes the record of one of this node's sandboxes, or throws.
  Task<OwnerEntry> amend(OwnerEntry owner_entry, std::optional<OwnerRecord> owner);
  /// The ids in one of the indexes of owner records.
  Task<std::vector<std::string>> ids_in(std::string index);
  /// Of the sandbox's chain here. Zero if there is none.
  Task<std::uint64_t> epoch_of(std::string sandbox) const;

  /// Where all objects of a sandbox are.
  [[nodiscard]] std::string objects_of(const std::string& sandbox) const {
    return "sandboxes/" + identity.cluster + '/' + sandbox + '/';
  }

  /// Runs `work` now, and again after each `rest`. Failures are logged when they change.
  void repeat(const char* what, Duration rest, std::function<Task<void>()> work);
};

Failure given_up_failure();

}  // namespace airlock::cluster
