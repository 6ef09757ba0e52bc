#pragma once

#include <unordered_set>

#include "cluster/node.hpp"
#include "http/credentials.hpp"
#include "http/e2b/signer_search.hpp"
#include "http/transport/message.hpp"
#include "service/token_bucket.hpp"

namespace airlock::http {

/// Finds the owner node for requests with no token that this node can check, such as those for a
/// public port. All such requests share one rate limit on look-ups in etcd and on other nodes. Past
/// it, they get `rate_limited` unless their sandbox has been found before.
class ThrottledLocator {
 public:
  ThrottledLocator(cluster::Node& node, cluster::Peers& peers, const Core& core,
                   const Credentials& credentials);

  /// Node::locate(), subject to the rate limit.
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
  TokenBucket look_ups_;
  std::unordered_set<std::string> found_keys_;  ///< Routing keys whose owners the Node has cached.
};

}  // namespace airlock::http
