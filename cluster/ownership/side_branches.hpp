#pragma once

#include "cluster/routing/locator.hpp"

namespace airlock::cluster {

struct KeptChain {
  int version = 1;
  std::string sandbox;
  std::vector<ChainLink> events;
};
BOOST_DESCRIBE_STRUCT(KeptChain, (), (version, sandbox, events))

/// Keeps this node's copies of sandboxes that were taken over, and reports them to the new owners.
class SideBranches {
 public:
  SideBranches(Context& context, Locator& locator);

  /// Takes the sandbox out of the log, into a folder that only the operator removes.
  /// It must not have been recovered.
  Task<void> set_aside(Sandbox sandbox);

  void start();

 private:
  Task<void> deliver_all();
  Task<void> deliver(Path branch);
  /// Records the offered events that are in neither the sandbox's chain nor an earlier branch.
  Task<void> receive(std::string sandbox, SideBranchFound offered);

  Context& context_;
  Locator& locator_;
  Path folder_;
  KeyedMutex receiving_{context_.services.runtime.io};
  bool is_done_ = false;
};

}  // namespace airlock::cluster
