#include "projections/expiry.hpp"

#include <algorithm>

#include "events/ids.hpp"
#include "projections/projector.hpp"
#include "projections/tables.hpp"
#include "projections/views.hpp"

namespace airlock {
namespace {

Instant instant_at_start_of(std::string_view bytes) {
  return Instant(Duration(decode_ordinal(bytes)));
}

DuePage read_due(const KeyValueStore& store, std::string_view index, Instant cutoff,
                 const std::string& after, std::size_t limit) {
  DuePage page;
  store.scan(index, after, [&](std::string_view place, std::string_view id) {
    if (const Instant at = instant_at_start_of(place); at > cutoff) {
      page.next = at;
      return false;
    }
    page.ids.emplace_back(id);
    page.last_place = place;
    return page.ids.size() < limit;
  });
  return page;
}

bool any_listed(const KeyValueStore& store, const std::string& index,
                const std::function<bool(const std::string&)>& holds) {
  bool found = false;
  store.scan(index, "", [&](std::string_view /*place*/, std::string_view id) {
    found = holds(std::string(id));
    return !found;
  });
  return found;
}

bool lists_any(const KeyValueStore& store, const std::string& index) {
  return any_listed(store, index, [](const std::string& /*id*/) { return true; });
}

/// Whether its guest's processes may yet turn up in a copy, which then looks their sessions up.
bool can_have_forks(const KeyValueStore& store, const std::string& id) {
  const auto sandbox = Views(store).find<Sandbox>(id);
  return sandbox.exists() || !sandbox.snapshots.empty() || !sandbox.steps.kept.empty() ||
         lists_any(store, table::pending_copies_of(id));
}

/// A fork that is taken up again would make the child anew if it found no trace of it.
bool is_awaited_by_parent(const Views& views, const Sandbox& child) {
  if (!child.ancestry) return false;
  return std::ranges::any_of(views.find<Sandbox>(child.ancestry->parent).operations,
                             [&](const OperationQueued& queued) {
                               return std::ranges::count(queued.children, child.id) > 0;
                             });
}

bool erase_some(Transaction& transaction, KeyValueStore& store, const EventLog& log,
                const std::string& sandbox, std::size_t limit) {
  const Events removed = log.remove_events(transaction, sandbox, limit);
  for (const Event& event : removed) unproject(transaction, event, log);
  if (!transaction.changes().empty()) store.write(transaction.changes());
  return removed.size() == limit;
}

}  // namespace

DuePage output_due(const KeyValueStore& store, Instant cutoff, const std::string& after,
                   std::size_t limit) {
  return read_due(store, table::finished_output, cutoff, after, limit);
}

DuePage history_due(const KeyValueStore& store, Instant cutoff, const std::string& after,
                    std::size_t limit) {
  return read_due(store, table::deleted_sandboxes, cutoff, after, limit);
}

Instant history_needed_until(const KeyValueStore& store, const std::string& sandbox) {
  const Views views(store);
  const auto passes_on = [&](const std::string& inheritor) {
    return can_have_forks(store, inheritor);
  };
  if (passes_on(sandbox) ||
      any_listed(store, table::inheritors_of(routing_key(sandbox)), passes_on) ||
      lists_any(store, table::live_sessions_of(sandbox)) ||
      is_awaited_by_parent(views, views.find<Sandbox>(sandbox))) {
    return Instant::max();
  }
  const std::optional<std::string> claimed = store.get(table::last_claim_of(sandbox));
  return claimed ? instant_at_start_of(*claimed) + idempotency_window : Instant{};
}

bool takes_part_in_copying(const KeyValueStore& store, const std::string& sandbox) {
  const Views views(store);
  return lists_any(store, table::pending_copies_of(sandbox)) ||
         is_awaited_by_parent(views, views.find<Sandbox>(sandbox));
}

bool begin_removing_history(KeyValueStore& store, const EventLog& log, const std::string& sandbox,
                            std::size_t limit) {
  Transaction transaction(store);
  EventLog::begin_removal(transaction, sandbox);
  return erase_some(transaction, store, log, sandbox, limit);
}

bool go_on_removing_history(KeyValueStore& store, const EventLog& log, const std::string& sandbox,
                            std::size_t limit) {
  Transaction transaction(store);
  return erase_some(transaction, store, log, sandbox, limit);
}

void remove_history_at_once(KeyValueStore& store, const EventLog& log, const std::string& sandbox) {
  Transaction transaction(store);
  EventLog::begin_removal(transaction, sandbox);
  for (const Event& event : log.remove_events(transaction, sandbox, SIZE_MAX)) {
    unproject(transaction, event, log);
  }
  EventLog::end_removal(transaction, sandbox);
  store.write(transaction.changes());
}

void end_removing_history(KeyValueStore& store, const std::string& sandbox) {
  Transaction transaction(store);
  EventLog::end_removal(transaction, sandbox);
  store.write(transaction.changes());
}

}  // namespace airlock
