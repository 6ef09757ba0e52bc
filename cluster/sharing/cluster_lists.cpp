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

}  // namespace

template <class Item>
Page<Item> ClusterLists::merge(const PageRequest& page, bool oldest_first, Parts parts,
                               std::vector<Item> ListPart::* items) {
  MergedPage<Item> merged(page, oldest_first);
  for (auto& [node, part] : parts.by_node) {
    for (Item& item : part.*items) merged.add(std::move(item), node);
    if (part.next_hex) merged.end_by(from_hex(*part.next_hex).value());
  }
  Page<Item> whole = std::move(merged).finish();
  whole.missing_nodes.assign(parts.missing_nodes.begin(), parts.missing_nodes.end());
  return whole;
}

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

Task<ClusterLists::Parts> ClusterLists::ask_all(ListQuery query, OwnListing::Accepts accepts,
                                                bool may_lack_nodes) {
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
    parts.by_node[node.name()] = std::move(part);
  };
  const auto ask_other = [&](Member member) -> Task<void> {
    ListPart part = co_await ask(member, query, accepts);
    parts.by_node[member.name] = std::move(part);
  };
  co_await both(ask_own(),
                neighbours_.ask_owners(ask_other, may_lack_nodes ? &parts.missing_nodes : nullptr));
  co_return parts;
}

// Repeats until some node reports each sandbox in transit. Its old node may have forgotten it.
Task<ClusterLists::Parts> ClusterLists::gather(ListQuery query, OwnListing::Accepts accepts,
                                               bool may_lack_nodes) {
  for (int polls = 0;; ++polls) {
    const Outcome began = co_await coordinator_.take({.reads = {{key::arriving, true}}});
    query.began_at = began.revision;
    query.arriving = arrivals_of(query.tenant, began.found[0]);
    Parts parts = co_await ask_all(query, accepts, may_lack_nodes);

    std::map<std::string, std::string> awaited;  // Each sandbox, with the node that is to get it.
    for (const Entry& entry : began.found[0]) {
      const OwnerEntry arrival = owner_entry_in(entry);
      if (std::ranges::count(query.arriving, arrival.sandbox) > 0 &&
          !parts.missing_nodes.contains(arrival.owner.node)) {
        awaited[arrival.sandbox] = arrival.owner.node;
      }
    }
    for (const auto& [node, part] : parts.by_node) {
      for (const std::string& id : part.accounted) awaited.erase(id);
    }
    if (awaited.empty()) co_return parts;
    if (polls == arrival_polls_max) {
      if (!may_lack_nodes) throw still_arriving(awaited.begin()->first);
      for (const auto& [id, node] : awaited) parts.missing_nodes.insert(node);
      co_return parts;
    }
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
  Parts parts = co_await gather(
      query, filter.selection == SandboxSelection{} ? filter.accepts : OwnListing::Accepts(accepts),
      page.may_lack_nodes);
  co_return merge(page, oldest_first, std::move(parts), &ListPart::sandboxes);
}

Task<Page<Snapshot>> ClusterLists::snapshots(std::string tenant, std::optional<std::string> name,
                                             PageRequest page) {
  const ListQuery query{.tenant = tenant,
                        .limit = page.limit,
                        .after_hex = to_hex(page.after),
                        .of_snapshots = true,
                        .snapshot_name = name};
  co_return merge(page, false, co_await gather(query, {}, page.may_lack_nodes),
                  &ListPart::snapshots);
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
