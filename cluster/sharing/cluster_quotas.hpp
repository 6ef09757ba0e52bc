#pragma once

#include "actors/runners/cluster_seams.hpp"
#include "cluster/sharing/neighbours.hpp"
#include "events/access.hpp"

namespace airlock::cluster {

/// A tenant's use of the resources that have cluster-wide limits.
struct LimitedUse {
  std::int64_t sandboxes = 0;
  std::int64_t memory_mib = 0;
  bool operator==(const LimitedUse&) const = default;
};
BOOST_DESCRIBE_STRUCT(LimitedUse, (), (sandboxes, memory_mib))

/// Each node keeps its part of a tenant's use in `usage/<tenant>/<node>`. To take more, it writes
/// that and reads all in one step, so of two nodes that want the last place, the second sees the
/// first. A tenant with no limits costs nothing.
class ClusterQuotas final : public SharedQuotas {
 public:
  ClusterQuotas(const NodeSurroundings& around, const Neighbours& neighbours);

  /// Reports, every second, what has changed with no confirmation: deletions, suspends and moves.
  Task<void> keep_reporting();
  /// Has every reachable node report the tenant's current use, so that new limits hold at once.
  Task<void> note_new_limits(Tenant tenant);

  Task<void> confirm_sandboxes(std::string tenant, std::int64_t count) override;
  Task<void> confirm_memory(std::string tenant, std::int64_t memory_mib) override;

 private:
  struct Account {
    explicit Account(const Executor& executor) : judging(executor, 1), writing(executor, 1) {}

    Semaphore judging;
    Semaphore writing;
    LimitedUse unjudged;  ///< Reserved by requests that are still queued for `judging`.
    std::optional<LimitedUse> reported;  ///< Empty if it is unknown what etcd has.
  };

  struct Tally {
    LimitedUse total;
    std::vector<Member> users;  ///< The other nodes that have a part in it.
  };

  Account& account_of(const std::string& tenant);
  [[nodiscard]] LimitedUse own_use(const std::string& tenant);
  Task<void> confirm(std::string tenant, LimitedUse asked);
  [[nodiscard]] std::optional<Error> refusal(const std::string& tenant, LimitedUse total,
                                             LimitedUse asked) const;
  Task<Outcome> report(std::string tenant, std::vector<Read> reads = {});
  Task<Json> report_on_request(std::string tenant);
  Task<Tally> report_and_tally(std::string tenant);

  Core& core_;
  Coordinator& coordinator_;
  const Neighbours& neighbours_;
  std::map<std::string, Account> accounts_;
};

}  // namespace airlock::cluster
