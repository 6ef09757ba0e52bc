#include "projections/projector.hpp"

#include "events/idempotency.hpp"
#include "events/ids.hpp"
#include "events/session.hpp"
#include "projections/tables.hpp"

namespace airlock {
namespace {

// Raise it whenever a table or a state changes shape; the next start then rebuilds.
constexpr std::uint64_t projections_version = 4;

constexpr std::size_t rebuild_batch_keys = 4096;

void set_membership(Transaction& transaction, std::string key, const std::string& id, bool member) {
  if (member) {
    transaction.put(std::move(key), id);
  } else {
    transaction.erase(std::move(key));
  }
}

void index_snapshots(Transaction& transaction, const Sandbox& with, const Sandbox& without,
                     bool member) {
  for (const Snapshot& snapshot : with.snapshots) {
    if (without.snapshot(snapshot.id) != nullptr) continue;
    set_membership(transaction, table::state(snapshot.id), to_text(snapshot), member);
    std::vector owners{with.tenant, with.id};
    if (snapshot.name) owners.push_back(table::snapshot_name(with.tenant, *snapshot.name));
    for (const std::string& owner : owners) {
      set_membership(transaction, table::snapshots_of(owner) + table::place_in_listing(snapshot),
                     snapshot.id, member);
    }
  }
}

void update_indexes(Transaction& transaction, const Sandbox& before, const Sandbox& after) {
  index_snapshots(transaction, after, before, true);
  index_snapshots(transaction, before, after, false);
  if (before.exists() == after.exists()) return;
  transaction.put(after.exists()
                      ? table::all_of_tenant(after.tenant) + table::place_in_listing(after)
                      : table::deleted_sandbox(after),
                  after.id);
  set_membership(transaction, table::listing(after.tenant) + table::place_in_listing(after),
                 after.id, after.exists());
  set_membership(transaction, table::reverse_listing(after.tenant) + table::place_by_age(after),
                 after.id, after.exists());
  set_membership(transaction, std::string(table::live_sandboxes) + after.id, after.id,
                 after.exists());
}

void update_indexes(Transaction& transaction, const Session& before, const Session& after) {
  if (!before.exists()) {
    transaction.put(table::sessions_of(after.sandbox) + table::place_in_listing(after), after.id);
  }
  if (before.in_guest() == after.in_guest()) return;
  set_membership(transaction, table::live_sessions_of(after.sandbox) + after.id, after.id,
                 after.in_guest());
}

template <class State>
void project_state(Transaction& transaction, const Event& event) {
  std::string key = table::state(event.stream);
  const std::optional<std::string> stored = transaction.get(key);
  const State before = stored ? Json::parse(*stored).get<State>() : State{};
  State after = before;
  fold(after, event);
  transaction.put(std::move(key), to_text(after));
  if constexpr (requires { update_indexes(transaction, before, after); }) {
    update_indexes(transaction, before, after);
  }
}

/// Writes whenever enough has gathered, so that memory stays flat.
class BatchedWrites {
 public:
  explicit BatchedWrites(KeyValueStore& store) : store_(store), batch_(std::in_place, store) {}

  Transaction& next() {
    if (batch_->changes().size() >= rebuild_batch_keys) flush();
    return *batch_;
  }

  void flush() {
    if (!batch_->changes().empty()) store_.write(batch_->changes());
    batch_.emplace(store_);
  }

 private:
  KeyValueStore& store_;
  std::optional<Transaction> batch_;
};

void project_after(std::uint64_t position, KeyValueStore& store, const EventLog& log) {
  BatchedWrites writes(store);
  log.scan(position, [&](const Record& record) {
    project(writes.next(), record.event(), record.position);
    return true;
  });
  writes.flush();
}

}  // namespace

void project(Transaction& transaction, const Event& event, std::uint64_t position) {
  if (event.stream.starts_with(id_prefix::sandbox)) {
    project_state<Sandbox>(transaction, event);
  } else if (event.stream.starts_with(id_prefix::operation)) {
    project_state<Operation>(transaction, event);
  } else if (event.stream.starts_with(key_stream_prefix)) {
    project_state<IdempotencyKey>(transaction, event);
  } else {
    project_state<Session>(transaction, event);
  }
  transaction.put(std::string(table::progress),
                  encode_ordinal(projections_version) + encode_ordinal(position));
}

void catch_up_projections(KeyValueStore& store, const EventLog& log) {
  const std::optional<std::string> progress = store.get(table::progress);
  if (progress && decode_ordinal(*progress) == projections_version) {
    project_after(decode_ordinal(progress->substr(ordinal_bytes)), store, log);
  } else {
    rebuild_projections(store, log);
  }
}

void rebuild_projections(KeyValueStore& store, const EventLog& log) {
  BatchedWrites writes(store);
  // First, so that a rebuild that is cut short starts over.
  writes.next().erase(std::string(table::progress));
  store.scan(table::all, "", [&](std::string_view key, std::string_view /*value*/) {
    writes.next().erase(std::string(table::all).append(key));
    return true;
  });
  writes.flush();
  project_after(0, store, log);
}

}  // namespace airlock
