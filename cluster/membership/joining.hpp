#pragma once

#include "cluster/migration/shipper.hpp"
#include "cluster/ownership/side_branches.hpp"

namespace airlock::cluster {

/// Registers a starting node, and drops the sandboxes that others took over while it was down.
class Joining {
 public:
  struct Helpers {
    Membership& membership;
    const Ledger& ledger;
    Shipper& shipper;
    SideBranches& side_branches;
  };

  Joining(Context& context, Helpers helpers) : context_(context), with_(helpers) {}

  /// Afterwards this node owns every sandbox in its log. Run it before they are recovered.
  Task<void> run();

 private:
  Task<void> enrol();
  Task<void> reconcile();
  Task<bool> is_own(std::string sandbox);
  Task<void> give_up(std::string sandbox);

  Context& context_;
  Helpers with_;
};

}  // namespace airlock::cluster
