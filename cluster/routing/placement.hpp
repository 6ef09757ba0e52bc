#pragma once

#include "cluster/membership/roster.hpp"

namespace airlock::cluster {

/// What a sandbox needs of a node.
struct PlacementRequest {
  std::string tenant;
  std::string template_reference;  ///< Empty if it has files of its own.
  std::int64_t memory_mib = 0;
  std::optional<Platform> platform;  ///< Set if it has a memory image, or will have one.
  std::set<std::string> avoided;
  bool needs_room = false;  ///< If false, a node without enough free memory is a last resort.
};

/// Chooses nodes, and says what this one offers.
class Placement {
 public:
  Placement(Context& context, const Roster& roster) : context_(context), roster_(roster) {}

  Task<Offer> own_offer(bool is_draining) const;

  /// Empty if no node that is up, and is not draining, will do. One with room goes before any
  /// other. The choice counts against that node for a few seconds, so that a burst spreads out.
  std::optional<Member> choose(const PlacementRequest& placement_request);

  [[nodiscard]] bool has_room_elsewhere(const PlacementRequest& placement_request) const;
  /// Whether some node would take the sandbox, if only it had the right VMM and CPU.
  [[nodiscard]] bool is_platform_in_the_way(PlacementRequest placement_request) const;

 private:
  struct Debit {
    std::int64_t memory_mib = 0;
    Instant until;
  };

  [[nodiscard]] std::int64_t room_of(const Member& member) const;

  Context& context_;
  const Roster& roster_;
  std::map<std::string, Debit> debits_;
};

/// Whether the node is up, takes sandboxes, and can wake the memory image.
bool suits(const Member& member, const PlacementRequest& placement_request);

/// Why the node does not suit, as words that follow its name. Null if it does.
const char* why_unsuited(const Member& member, const PlacementRequest& request);

/// What an existing sandbox needs of the node that it moves to.
PlacementRequest placement_request_of(const Sandbox& sandbox);

}  // namespace airlock::cluster
