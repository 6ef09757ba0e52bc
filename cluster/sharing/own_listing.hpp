#pragma once

#include "cluster/sharing/shared_value.hpp"
#include "service/node_services.hpp"

namespace airlock::cluster {

/// What each node is asked for a list.
struct ListQuery {
  std::string tenant;
  std::size_t limit = 0;
  std::string after_hex;
  bool oldest_first = false;
  bool includes_deleted = false;
  bool of_snapshots = false;
  std::optional<std::string> snapshot_name;
  Revision began_at = 0;
  std::vector<std::string> arriving;  ///< The tenant's sandboxes that were between nodes then.
  SandboxSelection selection;
  bool hides_keepers = false;
};
BOOST_DESCRIBE_STRUCT(ListQuery, (),
                      (tenant, limit, after_hex, oldest_first, includes_deleted, of_snapshots,
                       snapshot_name, began_at, arriving, selection, hides_keepers))

/// One node's page of a list, followed by the items that it has just handed to other nodes.
struct ListPart {
  std::vector<Sandbox> sandboxes;
  std::vector<Snapshot> snapshots;
  std::optional<std::string> next_hex;
  std::vector<std::string> accounted;  ///< The ids of ListQuery::arriving that this node covers.
};
BOOST_DESCRIBE_STRUCT(ListPart, (), (sandboxes, snapshots, next_hex, accounted))

/// This node's part of the cluster's lists.
///
/// Nodes answer at different moments, so a moving sandbox could be in nobody's log when asked for.
/// Its old node therefore lists it as it left, if it was between nodes at any time since the list
/// began. It was in that state then, so the list is still true.
class OwnListing {
 public:
  using Accepts = std::function<bool(const Sandbox&)>;

  explicit OwnListing(const NodeServices& services) : services_(services) {}

  void note_departure(const Sandbox& sandbox, Revision revision);
  Task<ListPart> part(ListQuery query, Accepts accepts = {}) const;

 private:
  struct Departure {
    Sandbox sandbox;
    Revision revision = 0;
    Instant at;
  };

  [[nodiscard]] ListPart read_log(const ListQuery& query, const Accepts& accepts) const;
  void add_departed(const ListQuery& query, ListPart& part) const;

  const NodeServices& services_;
  std::map<std::string, Departure> departures_;  ///< By id.
};

}  // namespace airlock::cluster
