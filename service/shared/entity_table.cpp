#include "service/shared/entity_table.hpp"

#include <spdlog/spdlog.h>

namespace airlock {

template <class State>
EntityTable<State>::EntityTable(const Runtime& runtime, Entities& entities, Hooks hooks)
    : runtime_(runtime),
      entities_(entities),
      hooks_(std::move(hooks)),
      recording_(runtime.io, 1),
      recorded_(runtime.io) {}

template <class State>
void EntityTable<State>::remember(State state) {
  state.id = stream_of(state);
  hooks_.remember(states_[state.id] = state);
}

template <class State>
Task<State> EntityTable<State>::put(Cause cause, std::function<State()> make) {
  State after;
  const auto draft = [&] {
    after = make();
    after.id = stream_of(after);
    const auto known = states_.find(after.id);
    const State before = known == states_.end() ? State{} : known->second;
    if constexpr (Journaled<State>) {
      // The time is also the change's place in the journal, so it must go forward.
      after.changed_at =
          std::max(runtime_.clock.now(), before.changed_at.value_or(Instant{}) + Duration(1));
      if (changes_between(before, after, cause).empty()) after.changed_at = before.changed_at;
    }
    return EntityUpdate<State>{after, changes_between(before, after, cause)};
  };

  if (shared_ != nullptr) {
    co_await shared_->put(draft);
    co_await recorded_.until([this, count = mirrored_count_] { return recorded_count_ >= count; });
    co_return after;
  }
  const Semaphore::Guard alone = co_await recording_.acquire();
  draft();
  co_await record(after, cause);
  remember(after);
  if (hooks_.after_commit) co_await hooks_.after_commit(after);
  co_return after;
}

template <class State>
Task<void> EntityTable<State>::adopt(State state) {
  const Semaphore::Guard alone = co_await recording_.acquire();
  // An imported file keeps its own time, so that the journal's later changes count as later.
  if constexpr (Journaled<State>) {
    state.changed_at = std::min(state.changed_at.value_or(Instant::max()), runtime_.clock.now());
  }
  remember(state);
  co_await record(std::move(state), {});
}

template <class State>
Task<void> EntityTable<State>::record(State wanted, Cause cause) {
  wanted.id = stream_of(wanted);
  if (hooks_.before_commit) co_await hooks_.before_commit(wanted);
  const State recorded = co_await entities_.record<State>(wanted.id, {});
  for (EntityChange<State>& change : changes_between(recorded, wanted, cause)) {
    co_await entities_.record(wanted.id, std::move(change));
  }
}

template <class State>
Task<void> EntityTable<State>::catch_up() const {
  if (shared_ != nullptr) co_await shared_->catch_up();
}

template <class State>
void EntityTable<State>::mirror(State state) {
  state.id = stream_of(state);
  remember(state);
  ++mirrored_count_;
  spawn(runtime_.io, record_mirrored(std::move(state)));
}

// A node that was down thus records each change that it missed, with its author. What the journal
// lacks, because 0.1.0 did it, is left to record().
template <class State>
Task<void> EntityTable<State>::follow_journal(State wanted) {
  if constexpr (Journaled<State>) {
    State recorded = co_await entities_.record<State>(wanted.id, {});
    // etcd does not say when a key was removed.
    const auto is_behind = [&] {
      return wanted.changed_at ? recorded.changed_at < wanted.changed_at
                               : recorded.exists() && !wanted.exists();
    };
    if (!is_behind()) co_return;
    if (hooks_.before_commit) co_await hooks_.before_commit(wanted);
    for (EntityChange<State>& change :
         co_await shared_->journal(wanted.id, recorded.changed_at.value_or(Instant{}))) {
      if (!is_behind() || change.at > wanted.changed_at.value_or(Instant::max())) break;
      recorded = co_await entities_.record(wanted.id, std::move(change));
    }
    // So that making it again comes later than its deletion, whatever this node's clock says.
    State& known = states_.at(wanted.id);
    if (!known.exists()) known.changed_at = std::max(known.changed_at, recorded.changed_at);
  }
  co_return;
}

// The change holds even if this fails. The entity's next change records it, or the next start.
template <class State>
Task<void> EntityTable<State>::record_mirrored(State state) {
  const Semaphore::Guard alone = co_await recording_.acquire();
  std::optional<Error> error = co_await error_from(follow_journal(state));
  if (!error) error = co_await error_from(record(state, {}));
  if (hooks_.after_commit) {
    if (auto later = co_await error_from(hooks_.after_commit(state))) error = std::move(later);
  }
  if (error) spdlog::warn("cannot record a change of {}: {}", state.id, error->message);
  ++recorded_count_;
  recorded_.notify();
}

template class EntityTable<Tenant>;
template class EntityTable<ApiToken>;
template class EntityTable<TemplateRecord>;
template class EntityTable<PoolSetting>;
template class EntityTable<Secret>;

}  // namespace airlock
