#include "cluster/sharing/cluster_lists.hpp"

#include "base/crypto.hpp"
#include "cluster/records.hpp"
#include "cluster/sharing/merged_page.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {
namespace {

constexpr const char* list_verb = "list";
constexpr std::size_t unfiltered_per_call = 500;
constexpr Duration arrival_poll_interval{250};
constexpr int arrival_polls_max = 40;

/// The tenant's sandboxes that have been handed to a node, and may not be in its log yet.
std::vector<std::string> arrivals_of(const std::string& tenant, const std::vector<Entry>& found) {
  std::vector<std::string> ids;
  for (const Entry& entry : found) {
    const OwnerEntry owner_entry = owner_entry_in(entry);
    if (owner_entry.owner.tenant == tenant && owner_entry.owner.state == OwnershipState::arriving)
      ids.push_back(owner_entry.sandbox);
  }
  return ids;
}

Failure still_arriving(const std::string& sandbox) {
  return {Errc::service_unavailable, sandbox + " is still on its way to another node; try again"};
}

template <class Item>
Page<Item> merge_parts(MergedPage<Item> merged, std::map<std::string, ListPart> parts,
                       std::vector<Item> ListPart::* items) {
  for (auto& [node, part] : parts) {
    for (Item& item : part.*items) merged.add(std::move(item), node);
    if (part.next_hex) merged.end_by(from_hex(*part.next_hex).value());
  }
  return std::move(merged).finish();
}

}  // namespace

ClusterLists::ClusterLists(const NodeSurroundings& around, const Neighbours& neighbours)
    : clock_(around.core.runtime().clock),
      coordinator_(around.coordinator),
      neighbours_(neighbours),
      own_(around.core.node_services()) {
  around.peers.serve(list_verb,
                     [this](const Json& asked) { return answer(asked.get<ListQuery>()); });
}

Task<Json> ClusterLists::answer(ListQuery query) {
  co_return Json(co_await own_.part(std::move(query)));
}

// A filter is code, so it is applied here, to as many of the other node's pages as it takes.
Task<ListPart> ClusterLists::ask(Member member, ListQuery query, OwnListing::Accepts accepts) {
  const std::size_t wanted = query.limit;
  if (accepts) query.limit = unfiltered_per_call;
  ListPart whole;
  do {
    const Json answered =
        co_await neighbours_.peers().call(member, list_verb, query, Neighbours::full_timeout);
    auto part = answered.get<ListPart>();
    if (!accepts) co_return part;
    std::ranges::copy_if(part.sandboxes, std::back_inserter(whole.sandboxes), accepts);
    // Trust only the first page: a sandbox that arrived later may sort into a page already read.
    if (!whole.next_hex) whole.accounted = std::move(part.accounted);
    whole.next_hex = part.next_hex;
    query.after_hex = part.next_hex.value_or("");
  } while (whole.next_hex && whole.sandboxes.size() <= wanted);
  co_return whole;
}

Task<ClusterLists::Parts> ClusterLists::ask_all(ListQuery query, OwnListing::Accepts accepts) {
  Node& node = neighbours_.node();
  co_await node.refresh_members();
  if (!node.members().contains(node.name())) {
    throw Failure(Errc::service_unavailable,
                  "the node " + node.name() + " has been given up; ask another");
  }
  Parts parts;
  const auto ask_own = [&]() -> Task<void> {
    ListPart part = co_await own_.part(query, accepts);
    // Filters the moved-out ones.
    if (accepts) std::erase_if(part.sandboxes, std::not_fn(accepts));
    parts[node.name()] = std::move(part);
  };
  const auto ask_other = [&](Member member) -> Task<void> {
    ListPart part = co_await ask(member, query, accepts);
    parts[member.name] = std::move(part);
  };
  co_await both(ask_own(), neighbours_.ask_owners(ask_other));
  co_return parts;
}

// Repeats until some node reports each sandbox in transit. Its old node may have forgotten it.
Task<ClusterLists::Parts> ClusterLists::gather(ListQuery query, OwnListing::Accepts accepts) {
  for (int polls = 0;; ++polls) {
    const Outcome began = co_await coordinator_.take({.reads = {{key::arriving, true}}});
    query.began_at = began.revision;
    query.arriving = arrivals_of(query.tenant, began.found[0]);
    Parts parts = co_await ask_all(query, accepts);

    std::set<std::string> missing(query.arriving.begin(), query.arriving.end());
    for (const auto& [node, part] : parts) {
      for (const std::string& id : part.accounted) missing.erase(id);
    }
    if (missing.empty()) co_return parts;
    if (polls == arrival_polls_max) throw still_arriving(*missing.begin());
    co_await clock_.sleep(arrival_poll_interval);
  }
}

Task<Page<Sandbox>> ClusterLists::sandboxes(std::string tenant, PageRequest page,
                                            SandboxFilter filter) {
  const bool oldest_first = filter.oldest_first && !filter.includes_deleted;
  ListQuery query{tenant, page.limit, to_hex(page.after), oldest_first, filter.includes_deleted};
  query.selection = filter.selection;
  query.hides_keepers = filter.hides_keepers;
  // Neither a node of 0.1.0 nor a list of departures applies the selection.
  const auto accepts = [filter](const Sandbox& sandbox) {
    return filter.selection.has(sandbox) && (!filter.accepts || filter.accepts(sandbox));
  };
  Parts parts =
      co_await gather(query, filter.selection == SandboxSelection{} ? filter.accepts
                                                                    : OwnListing::Accepts(accepts));
  co_return merge_parts<Sandbox>({page, oldest_first}, std::move(parts), &ListPart::sandboxes);
}

Task<Page<Snapshot>> ClusterLists::snapshots(std::string tenant, std::optional<std::string> name,
                                             PageRequest page) {
  const ListQuery query{.tenant = tenant,
                        .limit = page.limit,
                        .after_hex = to_hex(page.after),
                        .of_snapshots = true,
                        .snapshot_name = name};
  co_return merge_parts<Snapshot>({page, false}, co_await gather(query, {}), &ListPart::snapshots);
}

Task<Page<Snapshot>> ClusterLists::reachable_snapshots(std::string tenant, PageRequest page) {
  const Outcome began = co_await coordinator_.take({.reads = {{key::arriving, true}}});
  const ListQuery query{.tenant = tenant,
                        .limit = page.limit,
                        .after_hex = to_hex(page.after),
                        .of_snapshots = true,
                        .began_at = began.revision,
                        .arriving = arrivals_of(tenant, began.found[0])};
  Node& node = neighbours_.node();
  co_await node.refresh_members();
  Parts parts;
  const auto ask_if_reachable = [&](Member member) -> Task<void> {
    try {
      ListPart part = co_await ask(member, query, {});
      parts[member.name] = std::move(part);
    } catch (const Failure& failure) {
      if (failure.code() != Errc::service_unavailable) throw;
    }
  };
  std::vector<Task<void>> calls;
  for (const Member& member : neighbours_.all()) {
    if (member.offer) calls.push_back(ask_if_reachable(member));
  }
  co_await all_at_once(std::move(calls));
  ListPart own = co_await own_.part(query);
  parts[node.name()] = std::move(own);
  co_return merge_parts<Snapshot>({page, false}, std::move(parts), &ListPart::snapshots);
}

Task<void> ClusterLists::await_arrivals(std::string tenant) {
  std::vector<std::string> awaited;
  for (int polls = 0;; ++polls) {
    const Outcome now = co_await coordinator_.take({.reads = {{key::arriving, true}}});
    const std::vector<std::string> arriving = arrivals_of(tenant, now.found[0]);
    if (polls == 0) awaited = arriving;
    std::erase_if(awaited, [&](const auto& id) { return std::ranges::count(arriving, id) == 0; });
    if (awaited.empty()) co_return;
    if (polls == arrival_polls_max) throw still_arriving(awaited.front());
    co_await clock_.sleep(arrival_poll_interval);
  }
}

}  // namespace airlock::cluster
