#pragma once

#include "cluster/migration/continuous_uploads.hpp"
#include "cluster/migration/migration_gate.hpp"
#include "cluster/migration/prefetches.hpp"
#include "cluster/routing/placement.hpp"

namespace airlock::cluster {

/// The peer call that tells a node to look in etcd for sandboxes handed to it.
inline constexpr const char* arrivals_verb = "arrivals";

/// Sends `arrivals_verb` to the node in the background, and ignores failures.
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
    ContinuousUploads& uploads;
    Prefetches& prefetches;
  };

  OutboundMoves(Context& context, Helpers helpers) : context_(context), with_(helpers) {}

  /// Moves a sandbox to the node `to`, or to the best node if that is empty. If it throws, the
  /// sandbox stays here. It must not be cancelled.
  Task<void> move(std::string sandbox, std::string to);

  /// Tries once to move each sandbox that this node owns in etcd, for as long as `goes_on` is true.
  /// Returns how many there were, or throws the first failure.
  Task<std::size_t> move_all(std::function<bool()> goes_on);

 private:
  Task<void> hand_off(std::string sandbox, std::string to);
  Task<Sandbox> once_movable(std::string sandbox) const;
  Task<Member> target_for(PlacementRequest placement_request, std::string to);
  Task<void> send_ahead(std::string sandbox, Member target);
  Task<Revision> hand_over(std::string sandbox, PlacementRequest placement_request, std::string to,
                           Member& target);
  Task<void> remove_here(std::string sandbox, Revision handed_at);

  Context& context_;
  Helpers with_;
  std::map<std::string, std::string> last_failures_;  ///< By sandbox, so that each is logged once.
};

}  // namespace airlock::cluster
