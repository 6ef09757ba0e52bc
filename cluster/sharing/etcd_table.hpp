#pragma once

#include "cluster/sharing/replica.hpp"
#include "service/shared/entity_table.hpp"

namespace airlock::cluster {

/// Shares one kind of entity through etcd: tenants, tokens, templates, pools or secrets.
///
/// A key below `prefix` has each one's state, which every node mirrors. The step that changes it
/// also writes `journal/<id>/<time>`, from which each node's log learns who did what. A deletion
/// leaves `deleted/<id>/<creation time>`, so that no node brings the entity along again.
template <class State>
class EtcdTable : public SharedStore<State> {
 public:
  EtcdTable(EntityTable<State>& table, Coordinator& coordinator, Replica& replica,
            std::string prefix);

  /// Applies a change that the replica has read. Keys of other tables are ignored.
  void apply(const Entry& entry);

  /// Imports this host's entities into the cluster, except those that it has or has deleted. A
  /// revoked token or a newer secret replaces the cluster's. Safe to repeat.
  Task<void> import_own(std::vector<State> own);
  /// Tells the cluster what this host has deleted, which a node that was down then may still bring,
  /// or have brought. Safe to repeat.
  Task<void> import_deletions();

  /// Makes the local table follow the cluster's from now on. Call it after import_own(), so that
  /// an interrupted import loses nothing.
  Task<void> start_mirroring();

  Task<void> put(typename SharedStore<State>::Draft draft) override;
  Task<void> catch_up() override { return replica_.glance(); }
  Task<EntityChanges<State>> journal(std::string id, Instant after) override;

 protected:
  virtual State decode(const Entry& entry);
  [[nodiscard]] std::string key_of(const State& state) const;

  /// The cluster's state of the same entity. It is empty if there is none.
  [[nodiscard]] State stored(const State& state) const;
  Task<bool> was_deleted(const State& own) const;

  /// Adds the guard and the changes that store `update`, with `value` as its key's.
  void add_to(Step& step, const EntityUpdate<State>& update, std::string value) const;

 private:
  EntityTable<State>& table_;
  Coordinator& coordinator_;
  Replica& replica_;
  std::string prefix_;
  std::map<std::string, State> stored_;  ///< By key.
  bool is_mirroring_ = false;
};

}  // namespace airlock::cluster
