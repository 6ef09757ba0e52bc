#include "projections/views.hpp"

#include "events/ids.hpp"
#include "projections/packing.hpp"
#include "projections/selection_index.hpp"
#include "projections/tables.hpp"

namespace airlock {
namespace {

// An index can name what has changed since the scan began, so `listed` tests each state again.
// An index that is newest first is read only as far back as `since`.
template <class State, class Predicate>
Page<State> fill_page(const KeyValueStore& store,
                      const std::function<void(const KeyValueStore::Visitor&)>& scan,
                      const PageRequest& request, Predicate listed, Instant since) {
  Page<State> page;
  std::string last_place;
  std::size_t bytes = 0;
  scan([&](std::string_view place, std::string_view id) {
    const std::string stored = store.get(table::state(id)).value_or("");
    auto state = stored.empty() ? State{} : unpack<State>(stored);
    if (state.created_at <= since) return false;
    if (!listed(state)) return true;
    bytes += stored.size();
    if (page.items.size() == request.limit || bytes > Views::page_bytes_max) {
      page.next = last_place;
      return false;
    }
    page.items.push_back(std::move(state));
    last_place = place;
    return true;
  });
  return page;
}

template <class State, class Predicate>
Page<State> read_page(const KeyValueStore& store, const std::string& index,
                      const PageRequest& request, Predicate listed,
                      Instant since = Instant::min()) {
  return fill_page<State>(
      store, [&](const auto& visit) { store.scan(index, request.after, visit); }, request, listed,
      since);
}

std::vector<std::string> ids_in(const KeyValueStore& store, std::string_view index) {
  std::vector<std::string> ids;
  store.scan(index, "", [&](std::string_view /*place*/, std::string_view id) {
    ids.emplace_back(id);
    return true;
  });
  return ids;
}

}  // namespace

Page<Sandbox> Views::sandboxes(const std::string& tenant, const PageRequest& page,
                               const SandboxFilter& filter) const {
  const auto is_listed = [&](const Sandbox& sandbox) {
    return (filter.includes_deleted ? !sandbox.id.empty() : sandbox.exists()) &&
           !(filter.hides_keepers && sandbox.spec.keeps_volume) && filter.selection.has(sandbox) &&
           (!filter.accepts || filter.accepts(sandbox));
  };
  const bool is_reversed = filter.oldest_first && !filter.includes_deleted;
  if (!is_reversed && filter.selection != SandboxSelection{}) {
    const auto scan = [&](const auto& visit) {
      scan_selection_index(store_, tenant, filter, page.after, visit);
    };
    return fill_page<Sandbox>(store_, scan, page, is_listed, Instant::min());
  }
  std::string index = is_reversed ? table::reverse_listing(tenant) : table::listing(tenant);
  if (filter.includes_deleted) index = table::all_of_tenant(tenant);
  return read_page<Sandbox>(store_, index, page, is_listed);
}

void Views::for_each_hour_of_usage(const std::string& tenant, Instant since, Instant until,
                                   const UsageVisitor& visit) const {
  const std::string start = encode_ordinal(since.time_since_epoch().count());
  store_.scan(table::hourly_usage_of(tenant), start,
              [&](std::string_view key, std::string_view used) {
                const Instant hour{Duration(decode_ordinal(key))};
                if (hour < until)
                  visit(hour, std::string(key.substr(ordinal_bytes)), unpack<UsageTotals>(used));
                return hour < until;
              });
}

Page<Session> Views::processes(const std::string& sandbox, const PageRequest& page) const {
  return read_page<Session>(
      store_, table::live_sessions_of(sandbox), page,
      [](const Session& session) { return session.phase == SessionPhase::running; });
}

Page<Session> Views::sessions(const std::string& sandbox, std::optional<SessionKind> kind,
                              Instant since, const PageRequest& page) const {
  return read_page<Session>(
      store_, table::sessions_of(sandbox), page,
      [kind](const Session& session) { return !kind || session.kind == kind; }, since);
}

std::optional<Snapshot> Views::snapshot(const std::string& id) const {
  const std::optional<std::string> stored = store_.get(table::state(id));
  return stored ? std::optional(unpack<Snapshot>(*stored)) : std::nullopt;
}

Page<Snapshot> Views::snapshots(const std::string& owner, const PageRequest& page) const {
  return read_page<Snapshot>(store_, table::snapshots_of(owner), page,
                             [](const Snapshot& snapshot) { return !snapshot.id.empty(); });
}

Page<Snapshot> Views::snapshots_named(const std::string& tenant, const std::string& name,
                                      const PageRequest& page) const {
  return snapshots(table::snapshot_name(tenant, name), page);
}

std::vector<std::string> Views::live_sandbox_ids() const {
  return ids_in(store_, table::live_sandboxes);
}

std::map<std::string, std::vector<std::string>> Views::live_sandbox_ids_by_tenant() const {
  std::map<std::string, std::vector<std::string>> ids;
  store_.scan(table::listings, "", [&](std::string_view place, std::string_view id) {
    ids[std::string(place.substr(0, place.find('/')))].emplace_back(id);
    return true;
  });
  return ids;
}

std::vector<std::string> Views::live_session_ids(const std::string& sandbox) const {
  return ids_in(store_, sandbox.empty() ? std::string(table::live_sessions)
                                        : table::live_sessions_of(sandbox));
}

}  // namespace airlock
