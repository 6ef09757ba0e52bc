#pragma once

#include "cluster/sharing/neighbours.hpp"
#include "cluster/sharing/own_listing.hpp"

namespace airlock::cluster {

/// Lists of sandboxes and of snapshots, from all nodes.
class ClusterLists {
 public:
  ClusterLists(const NodeSurroundings& around, const Neighbours& neighbours);

  [[nodiscard]] OwnListing& own() { return own_; }

  Task<Page<Sandbox>> sandboxes(std::string tenant, PageRequest page, SandboxFilter filter);
  Task<Page<Snapshot>> snapshots(std::string tenant, std::optional<std::string> name,
                                 PageRequest page);

  /// Waits until the tenant's sandboxes that are between two nodes now have arrived.
  Task<void> await_arrivals(std::string tenant);

 private:
  struct Parts {
    std::map<std::string, ListPart> by_node;
    std::set<std::string> missing_nodes;
  };

  template <class Item>
  static Page<Item> merge(const PageRequest& page, bool oldest_first, Parts parts,
                          std::vector<Item> ListPart::* items);

  Task<Json> answer(ListQuery query);
  Task<ListPart> ask(Member member, ListQuery query, OwnListing::Accepts accepts);
  Task<Parts> ask_all(ListQuery query, OwnListing::Accepts accepts, bool may_lack_nodes);
  Task<Parts> gather(ListQuery query, OwnListing::Accepts accepts, bool may_lack_nodes);

  Clock& clock_;
  Coordinator& coordinator_;
  const Neighbours& neighbours_;
  OwnListing own_;
};

}  // namespace airlock::cluster
