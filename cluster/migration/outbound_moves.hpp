#pragma once

#include "cluster/migration/migration_gate.hpp"
#include "cluster/migration/shipper.hpp"
#include "cluster/routing/placement.hpp"

namespace airlock::cluster {

/// The call that has a node look for sandboxes that it has been given.
inline constexpr const char* arrivals_verb = "arrivals";

/// Makes that call, and does not wait for it.
void announce_arrivals(Context& context, const Member& node);

/// Hands this node's sandboxes to others, with nothing lost.
class OutboundMoves {
 public:
  struct Helpers {
    Roster& roster;
    Placement& placement;
    const Ledger& ledger;
    Shipper& shipper;
    MigrationGate& gate;
  };

  OutboundMoves(Context& context, Helpers helpers) : context_(context), with_(helpers) {}

  /// An empty `to` stands for the best node. If it throws, the sandbox goes on here.
  /// It must not be cancelled.
  Task<void> move(std::string sandbox, std::string to);

  /// One try at each sandbox that etcd says is this node's, while `goes_on` says so. Returns how
  /// many there were, and throws the first failure.
  Task<std::size_t> move_all(std::function<bool()> goes_on);

 private:
  Task<Sandbox> once_movable(std::string sandbox) const;
  Task<Member> target_for(PlacementRequest placement_request, std::string to);
  Task<Revision> hand_over(std::string sandbox, PlacementRequest placement_request, std::string to,
                           Member& target);
  Task<void> remove_here(std::string sandbox, Revision handed_at);

  Context& context_;
  Helpers with_;
};

}  // namespace airlock::cluster
