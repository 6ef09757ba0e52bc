#include "cluster/sharing/etcd_table.hpp"

#include <fmt/core.h>

#include "cluster/sharing/shared_value.hpp"

namespace airlock::cluster {
namespace {

constexpr std::size_t imported_per_step = 50;  // Each is up to two of a step's 128 changes.
constexpr std::size_t journal_entries_per_read = 256;

template <class State>
concept Deletable = requires(State state) { state.deleted(); };

/// The keys of one entity sort by time.
std::string timed_key(const char* folder, const std::string& id, Instant at) {
  return fmt::format("{}/{}/{:020}", folder, id, at.time_since_epoch().count());
}

std::string name_in_etcd(const Tenant& tenant) { return tenant.name; }
std::string name_in_etcd(const TemplateRecord& record) { return record.tenant + '/' + record.name; }
std::string name_in_etcd(const auto& other) { return stream_of(other); }

std::string_view stream_prefix_of(const TemplateRecord& /*any*/) { return template_stream_prefix; }
std::string_view stream_prefix_of(const PoolSetting& /*any*/) { return pool_stream_prefix; }
std::string_view stream_prefix_of(const Secret& /*any*/) { return secret_stream_prefix; }

/// Hosts that join with templates or pools of their own may each have had one of the same name.
bool is_ended_by(const auto& state, const auto& deleted) {
  return state.created_at == deleted.created_at;
}
bool is_ended_by(const Secret& secret, const Secret& deleted) {
  return secret.changed_at < deleted.changed_at;
}

template <class State>
std::string encode_change(const EntityChange<State>& change) {
  Json facts = Json::array();
  for (const typename State::Fact& fact : change.facts) {
    Event event;
    encode_fact(fact, event);
    facts.push_back({{"type", event.type}, {"version", event.version}, {"data", event.data}});
  }
  return to_shared_value({{"principal", change.cause.principal},
                          {"request_id", change.cause.request_id},
                          {"time", change.at},
                          {"events", facts}});
}

template <class State>
EntityChange<State> decode_change(const Entry& entry) {
  const auto stored = from_shared_value<Json>(entry);
  EntityChange<State> change{{stored.at("principal"), stored.at("request_id")},
                             stored.at("time").get<Instant>()};
  for (const Json& fact : stored.at("events")) {
    change.facts.push_back(decode_fact<typename State::Fact>(
        {.type = fact.at("type"), .version = fact.at("version"), .data = fact.at("data")}));
  }
  return change;
}

}  // namespace

template <class State>
EtcdTable<State>::EtcdTable(EntityTable<State>& table, Coordinator& coordinator, Replica& replica,
                            std::string prefix)
    : table_(table), coordinator_(coordinator), replica_(replica), prefix_(std::move(prefix)) {
  table.share_through(*this);
}

template <class State>
std::string EtcdTable<State>::key_of(const State& state) const {
  return prefix_ + name_in_etcd(state);
}

template <class State>
State EtcdTable<State>::decode(const Entry& entry) {
  return from_shared_value<State>(entry);
}

template <class State>
State EtcdTable<State>::stored(const State& state) const {
  const auto found = stored_.find(key_of(state));
  return found == stored_.end() ? State{} : found->second;
}

template <class State>
void EtcdTable<State>::apply(const Entry& entry) {
  if (!entry.key.starts_with(prefix_)) return;
  if (!entry.is_removed) {
    const State& state = stored_[entry.key] = decode(entry);
    if (is_mirroring_) table_.mirror(state);
  } else if constexpr (Deletable<State>) {
    const auto gone = stored_.extract(entry.key);
    if (gone && is_mirroring_) table_.mirror(gone.mapped().deleted());
  }
}

template <class State>
Task<void> EtcdTable<State>::start_mirroring() {
  if constexpr (Deletable<State>) {
    // Mirror the deleted entities too, so the log gets what came and went while this node was down.
    std::map<std::string, State> gone;
    const std::string prefix = std::string("deleted/").append(stream_prefix_of(State{}));
    for (const Entry& entry : co_await coordinator_.list(prefix)) {
      const auto state = from_shared_value<State>(entry);
      gone[state.id] = state;
    }
    for (const auto& [id, own] : table_.all()) {
      const bool is_told = gone.contains(id) && gone[id].changed_at > own.changed_at;
      if (is_told) continue;
      gone.erase(id);
      if (own.exists()) gone[id] = own.deleted();
    }
    for (const auto& [id, state] : gone) {
      if (!stored_.contains(key_of(state))) table_.mirror(state);
    }
  }
  for (const auto& [key, state] : stored_) table_.mirror(state);
  is_mirroring_ = true;
  co_return;
}

template <class State>
Task<bool> EtcdTable<State>::was_deleted(const State& own) const {
  if constexpr (Deletable<State>) {
    co_return (co_await coordinator_.get(timed_key("deleted", stream_of(own), own.created_at)))
        .has_value();
  }
  co_return false;
}

template <class State>
void EtcdTable<State>::add_to(Step& step, const EntityUpdate<State>& update,
                              std::string value) const {
  const State& after = update.after;
  step.guards.push_back(replica_.guard_of(key_of(after)));
  step.changes.push_back(
      {key_of(after), after.exists() ? std::optional(std::move(value)) : std::nullopt});
  if constexpr (Deletable<State>) {
    if (!after.exists()) {
      step.changes.push_back(
          {timed_key("deleted", after.id, after.created_at), to_shared_value(after)});
    }
  }
  if constexpr (Journaled<State>) {
    for (const EntityChange<State>& change : update.changes) {
      if (!change.at) continue;
      step.changes.push_back(
          {timed_key("journal", stream_of(after), *change.at), encode_change(change)});
    }
  }
}

template <class State>
Task<void> EtcdTable<State>::put(typename SharedStore<State>::Draft draft) {
  co_await replica_.change([&] {
    const EntityUpdate<State> update = draft();
    Step step;
    if (!update.changes.empty()) add_to(step, update, to_shared_value(update.after));
    return step;
  });
}

template <class State>
Task<void> EtcdTable<State>::import_own(std::vector<State> own) {
  co_await replica_.catch_up();
  const auto is_wanted = [this](const State& state) {
    // A node that was down at a revocation may have brought the token already.
    if constexpr (std::same_as<State, ApiToken>) {
      if (state.revoked_at) return true;
    }
    if constexpr (std::same_as<State, Secret>) {
      if (stored(state).exists()) return state.changed_at > stored(state).changed_at;
    }
    return !stored(state).exists();
  };
  std::vector<State> wanted;
  for (State& state : own) {
    if (is_wanted(state) && !co_await was_deleted(state)) wanted.push_back(std::move(state));
  }
  for (std::span<const State> rest = wanted; !rest.empty();) {
    const auto some = rest.first(std::min(imported_per_step, rest.size()));
    rest = rest.subspan(some.size());
    co_await replica_.change([&] {
      Step step;
      for (const State& state : some) {
        if (is_wanted(state))
          add_to(step, {state, changes_between(State{}, state, {})}, to_shared_value(state));
      }
      return step;
    });
  }
}

template <class State>
Task<void> EtcdTable<State>::import_deletions() {
  if constexpr (Deletable<State>) {
    co_await replica_.catch_up();
    for (const auto& [id, own] : std::map(table_.all())) {
      if (own.exists() || co_await was_deleted(own)) continue;
      co_await replica_.change([&] {
        Step step;
        if (const State brought = stored(own); brought.exists() && is_ended_by(brought, own)) {
          add_to(step, {own, changes_between(brought, own, {})}, {});
        } else {
          step.changes.push_back({timed_key("deleted", id, own.created_at), to_shared_value(own)});
        }
        return step;
      });
    }
  }
  co_return;
}

template <class State>
Task<EntityChanges<State>> EtcdTable<State>::journal(std::string id, Instant after) {
  Read read{"journal/" + id + '/', true, timed_key("journal", id, after), journal_entries_per_read};
  EntityChanges<State> changes;
  for (;;) {
    const Outcome outcome = co_await coordinator_.take({.reads = {read}});
    for (const Entry& entry : outcome.found[0]) changes.push_back(decode_change<State>(entry));
    if (outcome.found[0].size() < read.limit) co_return changes;
    read.after = outcome.found[0].back().key;
  }
}

template class EtcdTable<Tenant>;
template class EtcdTable<ApiToken>;
template class EtcdTable<TemplateRecord>;
template class EtcdTable<PoolSetting>;
template class EtcdTable<Secret>;

}  // namespace airlock::cluster
