#pragma once

#include <unordered_set>

#include "cluster/node.hpp"
#include "http/cluster/allowance.hpp"
#include "http/credentials.hpp"
#include "http/e2b/signer_search.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Finds the node of a request's sandbox. Some requests rightly have no token that this node could
/// check, as those for a public port. All such strangers together can cause only so many look-ups
/// in etcd or on other nodes; past that, they get `rate_limited` for what has not been found
/// before.
class StrangerLocator {
 public:
  StrangerLocator(cluster::Node& node, cluster::Peers& peers, const Core& core,
                  const Credentials& credentials);

  /// As Node::locate().
  Task<cluster::Node::OwnerLocation> locate(std::string id, bool afresh);

  /// The sandbox that a signed URL is for, on whichever node.
  Task<std::optional<std::string>> find_signer(const Request& request);

 private:
  bool take_look_ups(std::int64_t count);
  Task<bool> is_here(std::string id) const;

  cluster::Node& node_;
  cluster::Peers& peers_;
  const Core& core_;
  e2b::SignerSearch signers_;
  Allowance look_ups_;
  std::unordered_set<std::string> found_keys_;  ///< The node remembers the live owners of these.
};

}  // namespace airlock::http
