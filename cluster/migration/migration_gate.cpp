#include "cluster/migration/migration_gate.hpp"

namespace airlock::cluster {
namespace {

// A long poll may be among the visitors.
constexpr std::chrono::seconds visitor_patience{3};

}  // namespace

Task<void> Doors::until_open(std::string sandbox) {
  Watchers::Watch watch(changes_, sandbox);
  while (is_shut(sandbox)) co_await watch.next_change();
}

Doors::Pass Doors::enter(const std::string& sandbox) {
  ++visitors_[sandbox];
  return {this, [this, sandbox](void* /*doors*/) {
            if (--visitors_[sandbox] > 0) return;
            visitors_.erase(sandbox);
            changes_.notify(sandbox);
          }};
}

Task<Doors::Pass> Doors::shut(std::string sandbox) {
  shut_[sandbox] = false;
  const Pass pass(this, [this, sandbox](void* /*doors*/) {
    shut_.erase(sandbox);
    ++openings_;
    changes_.notify(sandbox);
  });
  co_await clock_.finishes_within(visitor_patience, until_empty(sandbox));
  co_return pass;
}

Task<void> Doors::until_empty(std::string sandbox) {
  Watchers::Watch watch(changes_, sandbox);
  while (visitors_.contains(sandbox)) co_await watch.next_change();
}

void Doors::announce_departure(const std::string& sandbox) {
  shut_.at(sandbox) = true;
  departures_.notify(sandbox);
}

bool Doors::has_departed(const std::string& sandbox) const {
  return is_shut(sandbox) && shut_.at(sandbox);
}

}  // namespace airlock::cluster
