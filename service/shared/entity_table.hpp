#pragma once

#include <map>

#include "actors/entity/entities.hpp"

namespace airlock {

/// Entities whose changes a cluster journals. A token needs no journal: its state shows its past.
template <class State>
concept Journaled = requires(State state) { state.changed_at; };

template <class State>
struct EntityUpdate {
  State after;
  EntityChanges<State> changes;
};

/// Where the nodes of a cluster agree on one kind of entity. Each node records it in its own log.
template <class State>
class SharedStore {
 public:
  /// Computes an update from the node's current state. It is called again if another node has
  /// changed the same entity meanwhile, and may throw to refuse.
  using Draft = std::function<EntityUpdate<State>()>;

  virtual ~SharedStore() = default;

  /// Stores the update. EntityTable::mirror() has received the new state when this returns.
  virtual Task<void> put(Draft draft) = 0;

  /// Looks for what other nodes have just changed. It is quick, and never fails.
  virtual Task<void> catch_up() = 0;

  /// The changes that any node has made to the entity later than `after`, oldest first.
  virtual Task<EntityChanges<State>> journal(std::string id, Instant after) = 0;
};

/// Holds all entities of one kind (tenants, tokens, templates, pools or secrets) in memory, and
/// records their changes in the log. For the I/O thread only.
template <class State>
class EntityTable {
 public:
  using Effect = std::function<Task<void>(const State&)>;

  /// Each hook is called with every new state, including that of a deleted entity.
  struct Hooks {
    std::function<void(const State&)> remember;
    Effect before_commit;  ///< If set. For files that the events rely on.
    Effect after_commit;   ///< If set. What it throws does not undo the change.
  };

  EntityTable(const Runtime& runtime, Entities& entities, Hooks hooks);

  /// By id, with the deleted ones.
  [[nodiscard]] const std::map<std::string, State>& all() const { return states_; }

  /// Puts a state into memory without logging it, as when loading the projections.
  void remember(State state);

  /// Stores what `make` returns, and returns it. See SharedStore::Draft.
  Task<State> put(Cause cause, std::function<State()> make);

  /// Takes a state into memory, and then into this node's log as the server's own doing.
  Task<void> adopt(State state);

  /// From now on, changes are stored in `shared`, and come back through mirror().
  void share_through(SharedStore<State>& shared) { shared_ = &shared; }
  void mirror(State state);
  Task<void> catch_up() const;

 private:
  Task<void> record(State wanted, Cause cause);
  Task<void> follow_journal(State wanted);
  Task<void> record_mirrored(State state);

  Runtime runtime_;
  Entities& entities_;
  Hooks hooks_;
  SharedStore<State>* shared_ = nullptr;
  std::map<std::string, State> states_;
  Semaphore recording_;
  Condition recorded_;
  std::uint64_t mirrored_count_ = 0;
  std::uint64_t recorded_count_ = 0;
};

}  // namespace airlock
