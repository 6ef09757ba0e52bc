#pragma once

#include "cluster/routing/locator.hpp"

namespace airlock::cluster {

struct KeptChain {
  int version = 1;
  std::string sandbox;
  std::vector<ChainLink> events;
};
BOOST_DESCRIBE_STRUCT(KeptChain, (), (version, sandbox, events))

/// Keeps what this node has of sandboxes that went on without it, and tells their owners.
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
  /// Records those of the events that are not in the sandbox's history yet, in any way.
  Task<void> receive(std::string sandbox, SideBranchFound offered);

  Context& context_;
  Locator& locator_;
  Path folder_;
  KeyedMutex receiving_{context_.services.runtime.io};
  bool is_done_ = false;
};

}  // namespace airlock::cluster
