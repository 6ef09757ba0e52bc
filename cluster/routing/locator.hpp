#pragma once

#include "cluster/membership/roster.hpp"
#include "cluster/migration/inbound_moves.hpp"

namespace airlock::cluster {

/// Finds the node that a request belongs to.
class Locator {
 public:
  Locator(Context& context, Roster& roster, MigrationGate& gate, InboundMoves& inbound_moves,
          const Membership& membership);

  /// See Node::locate().
  Task<Node::OwnerLocation> locate(std::string id, bool afresh);
  /// Like locate(), for a sandbox that must be on this node. Throws if it is not.
  Task<Node::RequestGuard> guard_request(std::string sandbox);

 private:
  /// The sandbox that `id` belongs to. Empty if this node's log does not have the id.
  Task<std::string> sandbox_here(std::string id) const;
  /// One attempt of locate(). Returns nothing if a move interfered, and it must be repeated.
  Task<std::optional<Node::OwnerLocation>> look(std::string id, bool afresh);
  Task<std::optional<OwnerEntry>> owner_entry_for(std::string id);
  Task<void> wait_briefly(Task<void> change, std::string sandbox) const;

  Context& context_;
  Roster& roster_;
  MigrationGate& gate_;
  InboundMoves& inbound_moves_;
  const Membership& membership_;
  std::map<std::string, std::string, std::less<>> owners_;  ///< Cached owners, by routing key.
};

}  // namespace airlock::cluster
