#pragma once

#include "cluster/node.hpp"
#include "service/token_bucket.hpp"

namespace airlock::http {

/// Enforces a tenant's request rate across all nodes. The tenant's home node has the token bucket,
/// and the others draw from it: one token at first, then larger batches as they use them up. While
/// the home node does not answer, only each node's own limit applies.
class SharedRates {
 public:
  SharedRates(const cluster::Node& node, cluster::Peers& peers, const Core& core);

  /// Throws `rate_limited` if the tenant has made too many.
  Task<void> count_request(std::string tenant);

 private:
  /// The tokens that this node has drawn from a tenant's bucket.
  struct Share {
    explicit Share(const Executor& executor) : lock(executor, 1) {}

    Semaphore lock;
    std::int64_t limit = 0;
    std::int64_t drawn = 0;
    std::int64_t left = 0;
    Instant good_until;
  };

  Task<void> draw(const std::string& tenant, Share& share, std::int64_t wanted);
  std::int64_t grant(const std::string& tenant, std::int64_t limit, std::int64_t wanted);

  const cluster::Node& node_;
  cluster::Peers& peers_;
  const Core& core_;
  Clock& clock_;
  std::map<std::string, Share> shares_;
  std::map<std::string, TokenBucket> buckets_;
};

}  // namespace airlock::http
