#pragma once

#include "base/time.hpp"
#include "events/network_record.hpp"

namespace airlock {

/// Gathers a guest's connections into events, so few and so small that a flood cannot fill the log.
class AttemptTally {
 public:
  /// Allowed and denied attempts each get this many rows, so that neither can hide the other.
  static constexpr std::ptrdiff_t rows_max = 16;
  static constexpr Duration delay_min = std::chrono::seconds(1);
  /// After a burst of this many events, one more is allowed in each interval.
  static constexpr int burst = 30;
  static constexpr Duration interval = std::chrono::minutes(1);

  void add(NetworkAttempts attempt);
  [[nodiscard]] bool empty() const { return gathered_.attempts.empty(); }

  /// How long to go on gathering before take().
  [[nodiscard]] Duration delay(Instant now) const;
  NetworkObserved take(Instant now);

 private:
  NetworkObserved gathered_;
  Instant paid_until_;
};

}  // namespace airlock
