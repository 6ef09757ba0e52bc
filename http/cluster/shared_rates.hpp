#pragma once

#include "cluster/node.hpp"
#include "http/cluster/allowance.hpp"

namespace airlock::http {

/// Holds a tenant to its rate of requests over all nodes. Its home node has the allowance, and the
/// others draw from it: one request at first, and more at a time while they use them up.
/// While the home does not answer, only each node's own count holds.
class SharedRates {
 public:
  SharedRates(const cluster::Node& node, cluster::Peers& peers, const Core& core);

  /// Throws `rate_limited` if the tenant has made too many.
  Task<void> count_request(std::string tenant);

 private:
  /// What this node has drawn.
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
  std::map<std::string, Allowance> allowances_;
};

}  // namespace airlock::http
