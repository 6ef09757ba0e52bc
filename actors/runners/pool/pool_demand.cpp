#include "actors/runners/pool/pool_demand.hpp"

#include <algorithm>

namespace airlock {
namespace {

constexpr Duration pool_rest_max = std::chrono::minutes(1);

}  // namespace

void PoolDemand::set_limits(const PoolLimits& limits) {
  if (limits == limits_) return;
  limits_ = limits;
  rest_ = {};
  earliest_start_ = {};
}

void PoolDemand::note_create(Instant now) {
  // The host's clock can be set back.
  creates_.push_back(creates_.empty() ? now : std::max(now, creates_.back()));
  while (std::ssize(creates_) > limits_.ready_max) creates_.pop_front();
}

void PoolDemand::note_start(Instant now) {
  if (now >= tick_end_) {
    tick_end_ = now + tick;
    starts_in_tick_ = 0;
  }
  if (++starts_in_tick_ >= limits_.refill_per_tick) earliest_start_ = tick_end_;
}

void PoolDemand::note_failure(Instant now) {
  rest_ = std::clamp<Duration>(2 * rest_, tick, pool_rest_max);
  earliest_start_ = now + rest_;
}

int PoolDemand::target(Instant now) const {
  const auto recent = creates_.end() - std::ranges::upper_bound(creates_, now - window);
  return std::max(limits_.ready_min, std::min(static_cast<int>(recent), limits_.ready_max));
}

std::optional<Instant> PoolDemand::next_fall(Instant now) const {
  const int kept = target(now);
  if (kept <= limits_.ready_min) return std::nullopt;
  return *(creates_.end() - kept) + window;
}

}  // namespace airlock
