#pragma once

#include "cluster/node.hpp"

namespace airlock::cluster {

/// Shares tenants, tokens, templates, pools, secrets, quotas and lists across the cluster. For the
/// I/O thread only. Like a Core, it must outlive the I/O thread's pending work.
class Sharing {
 public:
  Sharing(const NodeSurroundings& surroundings, Node& node, TemplateCatalog& catalog);
  ~Sharing();

  /// Throws if joining would lose a template. Before Node::join(), the host can still go on alone.
  Task<void> require_fit();
  /// Await it after Node::join() and before Core::recover(). It waits for as long as a service that
  /// it needs is out of reach.
  Task<void> start();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock::cluster
