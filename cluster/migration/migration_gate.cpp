#include "cluster/migration/migration_gate.hpp"

namespace airlock::cluster {
namespace {

// How long a move waits for requests in flight. It is short since one may be a long poll.
constexpr std::chrono::seconds request_drain_timeout{3};

}  // namespace

Task<void> MigrationGate::until_open(std::string sandbox) {
  Watchers::Watch watch(changes_, sandbox);
  while (is_closed(sandbox)) co_await watch.next_change();
}

MigrationGate::Pass MigrationGate::enter(const std::string& sandbox) {
  ++requests_inside_[sandbox];
  return Pass([this, sandbox] {
    if (--requests_inside_[sandbox] > 0) return;
    requests_inside_.erase(sandbox);
    changes_.notify(sandbox);
  });
}

Task<MigrationGate::Pass> MigrationGate::close(std::string sandbox) {
  closed_[sandbox] = false;
  const Pass pass([this, sandbox] {
    closed_.erase(sandbox);
    ++openings_;
    changes_.notify(sandbox);
  });
  co_await clock_.finishes_within(request_drain_timeout, until_empty(sandbox));
  co_return pass;
}

Task<void> MigrationGate::until_empty(std::string sandbox) {
  Watchers::Watch watch(changes_, sandbox);
  while (requests_inside_.contains(sandbox)) co_await watch.next_change();
}

void MigrationGate::announce_departure(const std::string& sandbox) {
  closed_.at(sandbox) = true;
  departures_.notify(sandbox);
}

bool MigrationGate::has_departed(const std::string& sandbox) const {
  return is_closed(sandbox) && closed_.at(sandbox);
}

}  // namespace airlock::cluster
