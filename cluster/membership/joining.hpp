#pragma once

#include "cluster/migration/shipper.hpp"
#include "cluster/ownership/side_branches.hpp"

namespace airlock::cluster {

/// What a node does between opening its log and recovering its sandboxes.
class Joining {
 public:
  struct Helpers {
    Membership& membership;
    const Ledger& ledger;
    Shipper& shipper;
    SideBranches& side_branches;
  };

  Joining(Context& context, Helpers helpers) : context_(context), with_(helpers) {}

  /// Afterwards every sandbox in the log is this node's, at the epoch of its chain.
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
