#include "cluster/sharing/own_listing.hpp"

#include "base/crypto.hpp"

namespace airlock::cluster {
namespace {

// Long enough for the new owner to download a large sandbox.
constexpr std::chrono::minutes departure_retention{30};

}  // namespace

void OwnListing::note_departure(const Sandbox& sandbox, Revision revision) {
  const Instant now = services_.runtime.clock.now();
  std::erase_if(departures_,
                [&](const auto& entry) { return entry.second.at + departure_retention < now; });
  departures_[sandbox.id] = {sandbox, revision, now};
}

ListPart OwnListing::read_log(const ListQuery& query, const Accepts& accepts) const {
  const Views& views = services_.views;
  ListPart part;
  // Checked before the page is read, so that the page includes each one reported as here.
  for (const std::string& id : query.arriving) {
    if (views.find<Sandbox>(id).phase != SandboxPhase::absent) part.accounted.push_back(id);
  }
  const auto items_of = [&](auto page) {
    if (page.next) part.next_hex = to_hex(*page.next);
    return std::move(page.items);
  };
  const PageRequest page{query.limit, from_hex(query.after_hex).value()};
  if (!query.of_snapshots) {
    part.sandboxes = items_of(views.sandboxes(query.tenant, page,
                                              {query.oldest_first, accepts, query.includes_deleted,
                                               query.selection, query.hides_keepers}));
  } else if (query.snapshot_name) {
    part.snapshots = items_of(views.snapshots_named(query.tenant, *query.snapshot_name, page));
  } else {
    part.snapshots = items_of(views.snapshots(query.tenant, page));
  }
  for (Snapshot& snapshot : part.snapshots) services_.fill_in_bytes(snapshot);
  return part;
}

void OwnListing::add_departed(const ListQuery& query, ListPart& part) const {
  const std::set<std::string> arriving(query.arriving.begin(), query.arriving.end());
  const auto is_wanted = [&](const Snapshot& snapshot) {
    return snapshot.is_listed() && (!query.snapshot_name || snapshot.name == query.snapshot_name);
  };
  for (const auto& [id, departure] : departures_) {
    const Sandbox& sandbox = departure.sandbox;
    if (sandbox.tenant != query.tenant) continue;
    if (departure.revision <= query.began_at && !arriving.contains(id)) continue;
    part.accounted.push_back(id);
    if (query.hides_keepers && sandbox.spec.keeps_volume) continue;
    if (query.of_snapshots) {
      std::ranges::copy_if(sandbox.images(), std::back_inserter(part.snapshots), is_wanted);
    } else if (query.includes_deleted || sandbox.exists()) {
      part.sandboxes.push_back(sandbox);
    }
  }
}

Task<ListPart> OwnListing::part(ListQuery query, Accepts accepts) const {
  ListPart part = co_await services_.on_pool([&] { return read_log(query, accepts); });
  add_departed(query, part);
  co_return part;
}

}  // namespace airlock::cluster
