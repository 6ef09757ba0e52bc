#pragma once

#include "cluster/context.hpp"
#include "cluster/migration/shipment.hpp"

namespace airlock::cluster {

/// Where a sandbox's folder or a snapshot waits that has been fetched ahead of its move.
Path prefetched(const DataDirectory& data, const std::string& id);

/// Has a move's target fetch and unpack the bulk of a sandbox while that still runs.
class Prefetches {
 public:
  explicit Prefetches(Context& context);

  /// Returns once `node` has what the manifest names.
  Task<void> ask(Member node, std::string sandbox, Manifest uploaded);

 private:
  struct Job {
    bool has_ended = false;
    std::optional<Error> error;
  };

  /// What lies here for one sandbox, and the job that has last asked for it.
  struct Stock {
    std::set<std::string> ids;
    std::string job;
  };

  Task<Json> answer(Json asked);
  Task<void> run(std::string name, Json asked);
  Task<void> fetch(std::string sandbox, Manifest uploaded);

  Context& context_;
  std::map<std::string, std::shared_ptr<Job>> jobs_;  ///< By the request's nonce.
  std::map<std::string, Stock> stocks_;
  Condition changed_;
};

}  // namespace airlock::cluster
