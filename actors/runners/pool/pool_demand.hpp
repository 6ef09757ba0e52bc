#pragma once

#include <deque>

#include "actors/runners/pool/warm_pool_settings.hpp"

namespace airlock {

/// How many VMs one pool should have, and when it may start the next.
class PoolDemand {
 public:
  /// The pool keeps a VM for each create that it has seen within this time.
  static constexpr std::chrono::seconds window{60};
  static constexpr std::chrono::seconds tick{1};

  void set_limits(const PoolLimits& limits);

  /// Counts a create, whether or not the pool had a VM for it.
  void note_create(Instant now);
  void note_start(Instant now);
  /// Each failure in a row doubles the rest before the next start.
  void note_failure(Instant now);
  void note_success() { rest_ = {}; }

  [[nodiscard]] int target(Instant now) const;
  /// When the target will fall, unless another create comes.
  [[nodiscard]] std::optional<Instant> next_fall(Instant now) const;
  [[nodiscard]] Instant earliest_start() const { return earliest_start_; }

 private:
  PoolLimits limits_;
  std::deque<Instant> creates_;  ///< The latest, oldest first.
  Instant tick_end_;
  int starts_in_tick_ = 0;
  Duration rest_{};
  Instant earliest_start_;
};

}  // namespace airlock
