#include "projections/projector.hpp"

#include <algorithm>

#include "events/access.hpp"
#include "events/idempotency.hpp"
#include "events/ids.hpp"
#include "events/pending_fact.hpp"
#include "events/secret.hpp"
#include "events/session.hpp"
#include "events/template.hpp"
#include "events/warm_pool.hpp"
#include "projections/packing.hpp"
#include "projections/selection_index.hpp"
#include "projections/tables.hpp"

namespace airlock {
namespace {

// Raise it whenever a table or a fold changes; the next start then rebuilds.
constexpr std::uint64_t tables_version = 10;

constexpr std::size_t rebuild_batch_keys = 4096;

void set_membership(Transaction& transaction, std::string key, const std::string& id, bool member) {
  if (member) {
    transaction.put(std::move(key), id);
  } else {
    transaction.erase(std::move(key));
  }
}

void index_image(Transaction& transaction, const Sandbox& owner, const Snapshot& image,
                 bool member) {
  set_membership(transaction, table::state(image.id), pack(image), member);
  if (!image.is_listed()) return;
  std::vector listings{owner.tenant, owner.id};
  if (image.name) listings.push_back(table::snapshot_name(owner.tenant, *image.name));
  for (const std::string& listing : listings) {
    set_membership(transaction, table::snapshots_of(listing) + table::place_in_listing(image),
                   image.id, member);
  }
}

/// Adds or removes the images that `with` has, and `without` lacks or has otherwise.
void index_images(Transaction& transaction, const Sandbox& with, const Sandbox& without,
                  bool member) {
  for (const Snapshot& snapshot : with.snapshots) {
    if (without.snapshot(snapshot.id) != nullptr) continue;
    Snapshot with_settings = snapshot;
    with_settings.metadata = with.spec.metadata;
    with_settings.network = with.spec.network;
    index_image(transaction, with, with_settings, member);
  }
  for (const Step& step : with.steps.kept) {
    const Step* other = without.steps.numbered(step.number);
    if (other == nullptr || *other != step)
      index_image(transaction, with, with.image_of(step), member);
  }
}

std::string ordinal_of(Instant instant) {
  return encode_ordinal(instant.time_since_epoch().count());
}

std::string usage_key(const Sandbox& sandbox, Instant hour) {
  return table::hourly_usage_of(sandbox.tenant) + ordinal_of(hour) + sandbox.id;
}

void add_hourly_usage(Transaction& transaction, const Sandbox& before, const Sandbox& after) {
  UsageTotals used = after.usage.totals() - before.usage.totals();
  if (used == UsageTotals{}) return;
  std::string key = usage_key(after, after.usage.hour);
  if (const auto stored = transaction.get(key)) used = used + unpack<UsageTotals>(*stored);
  transaction.put(std::move(key), pack(used));
}

void update_indexes(Transaction& transaction, const Sandbox& before, const Sandbox& after) {
  index_images(transaction, before, after, false);
  index_images(transaction, after, before, true);
  update_selection_index(transaction, before, after);
  add_hourly_usage(transaction, before, after);
  if (before.phase == SandboxPhase::deleted) transaction.erase(table::deleted_sandbox(before));
  if (after.phase == SandboxPhase::deleted)
    transaction.put(table::deleted_sandbox(after), after.id);
  const bool is_creating = after.phase == SandboxPhase::creating;
  if (after.ancestry && is_creating != (before.phase == SandboxPhase::creating)) {
    set_membership(transaction, table::pending_copies_of(after.ancestry->parent) + after.id,
                   after.id, is_creating);
  }
  if (before.exists() == after.exists()) return;
  if (after.exists()) {
    transaction.put(table::all_of_tenant(after.tenant) + table::place_in_listing(after), after.id);
  }
  set_membership(transaction, table::listing(after.tenant) + table::place_in_listing(after),
                 after.id, after.exists());
  set_membership(transaction, table::reverse_listing(after.tenant) + table::place_by_age(after),
                 after.id, after.exists());
  set_membership(transaction, std::string(table::live_sandboxes) + after.id, after.id,
                 after.exists());
}

std::string output_key(const Session& session) {
  return std::string(table::finished_output) + ordinal_of(session.exited_at.value()) + session.id;
}

std::string inheritor_key(const Session& session) {
  return table::inheritors_of(routing_key(session.inheritance.value().process)) + session.sandbox;
}

void update_indexes(Transaction& transaction, const Session& before, const Session& after) {
  if (!before.exists()) {
    transaction.put(table::sessions_of(after.sandbox) + table::place_in_listing(after), after.id);
    if (after.inheritance) transaction.put(inheritor_key(after), after.sandbox);
  }
  if (before.has_finished_output() != after.has_finished_output()) {
    set_membership(transaction, output_key(after), after.id, after.has_finished_output());
  }
  if (before.in_guest() == after.in_guest()) return;
  set_membership(transaction, table::live_sessions_of(after.sandbox) + after.id, after.id,
                 after.in_guest());
}

template <class State>
void project_state(Transaction& transaction, std::span<const Event> events) {
  std::string key = table::state(events.front().stream);
  const std::optional<std::string> stored = transaction.get(key);
  State state = stored ? unpack<State>(*stored) : State{};
  for (const Event& event : events) {
    if constexpr (requires { update_indexes(transaction, state, state); }) {
      const State before = state;
      fold_pending(state, event);
      update_indexes(transaction, before, state);
    } else {
      fold_pending(state, event);
    }
  }
  transaction.put(std::move(key), pack(state) + encode_ordinal(events.back().sequence));
}

// Earlier claims may have gone with other chains, so the state rests on the latest alone.
void project_claim(Transaction& transaction, const Event& event) {
  if (event.sequence > 1) {  // A sandbox that moves here can bring an earlier one.
    const std::optional<std::string> stored = transaction.get(table::state(event.stream));
    if (stored && unpack<IdempotencyKey>(*stored).claims > event.sequence) return;
  }
  IdempotencyKey key{.claims = event.sequence - 1};
  fold_pending(key, event);
  transaction.put(table::state(event.stream), pack(key) + encode_ordinal(event.sequence));
}

void erase_from_indexes(Transaction& transaction, const Sandbox& sandbox) {
  Sandbox gone = sandbox;
  gone.phase = SandboxPhase::absent;
  gone.snapshots.clear();
  gone.steps = {};
  update_indexes(transaction, sandbox, gone);
  transaction.erase(table::all_of_tenant(sandbox.tenant) + table::place_in_listing(sandbox));
  for (Instant hour = sandbox.usage.first_hour.value_or(Instant::max());
       hour <= sandbox.usage.last_hour; hour += std::chrono::hours(1)) {
    transaction.erase(usage_key(sandbox, hour));
  }
}

void erase_from_indexes(Transaction& transaction, const Session& session) {
  transaction.erase(table::sessions_of(session.sandbox) + table::place_in_listing(session));
  if (session.inheritance) transaction.erase(inheritor_key(session));
  if (session.has_finished_output()) transaction.erase(output_key(session));
  if (session.in_guest()) transaction.erase(table::live_sessions_of(session.sandbox) + session.id);
}

template <class State>
void unproject_state(Transaction& transaction, const Event& event) {
  // A rebuild since the removal began has left it out.
  const std::optional<std::string> stored = transaction.get(table::state(event.stream));
  if (!stored) return;
  erase_from_indexes(transaction, unpack<State>(*stored));
  transaction.erase(table::state(event.stream));
}

std::uint64_t projections_version() { return packed_shape() + tables_version; }

std::string progress_at(std::uint64_t position) {
  return encode_ordinal(projections_version()) + encode_ordinal(position);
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
  const std::vector<std::string> going = log.chains_being_removed();
  const std::uint64_t last = log.last_position();
  log.scan(position, [&](const Record& record) {
    const Event event = record.event();
    if (std::ranges::count(going, event.sandbox) > 0) return true;
    project(writes.next(), {&event, 1}, record.position);
    position = record.position;
    return true;
  });
  // The last events may have been removed.
  if (position < last) writes.next().put(std::string(table::progress), progress_at(last));
  writes.flush();
}

}  // namespace

void project(Transaction& transaction, std::span<const Event> events, std::uint64_t position) {
  const std::string& stream = events.front().stream;
  if (stream.starts_with(id_prefix::sandbox)) {
    project_state<Sandbox>(transaction, events);
  } else if (stream.starts_with(id_prefix::operation)) {
    project_state<Operation>(transaction, events);
  } else if (stream.starts_with(tenant_stream_prefix)) {
    project_state<Tenant>(transaction, events);
  } else if (stream.starts_with(id_prefix::token)) {
    project_state<ApiToken>(transaction, events);
  } else if (stream.starts_with(template_stream_prefix)) {
    project_state<TemplateRecord>(transaction, events);
  } else if (stream.starts_with(pool_stream_prefix)) {
    project_state<PoolSetting>(transaction, events);
  } else if (stream.starts_with(secret_stream_prefix)) {
    project_state<Secret>(transaction, events);
  } else if (stream.starts_with(key_stream_prefix)) {
    for (const Event& event : events) {
      project_claim(transaction, event);
      transaction.put(table::last_claim_of(event.sandbox), ordinal_of(event.time));
    }
  } else {
    project_state<Session>(transaction, events);
  }
  transaction.put(std::string(table::progress), progress_at(position));
}

void unproject(Transaction& transaction, const Event& event, const EventLog& log) {
  if (event.stream.starts_with(key_stream_prefix)) {
    transaction.erase(table::last_claim_of(event.sandbox));
    transaction.erase(table::state(event.stream));
    if (const auto latest = log.last_event(transaction, event.stream))
      project_claim(transaction, *latest);
  } else if (event.sequence > 1) {
    return;  // The stream's first event has taken it all.
  } else if (event.stream.starts_with(id_prefix::sandbox)) {
    unproject_state<Sandbox>(transaction, event);
  } else if (event.stream.starts_with(id_prefix::operation)) {
    transaction.erase(table::state(event.stream));
  } else {
    unproject_state<Session>(transaction, event);
  }
}

void catch_up_projections(KeyValueStore& store, const EventLog& log) {
  const std::optional<std::string> progress = store.get(table::progress);
  if (progress && decode_ordinal(*progress) == projections_version()) {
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
