#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace airlock {

/// A rate limiter that starts full. Its tokens have nothing to do with API tokens.
class TokenBucket {
 public:
  /// Refills at `per_second`, up to `most`. Then takes up to `wanted`, and returns how many it got.
  std::int64_t take(std::int64_t wanted, std::int64_t per_second, std::int64_t most, Instant now) {
    const std::chrono::duration<double> passed = std::max(now - at_, Duration::zero());
    left_ = std::min(static_cast<double>(most),
                     left_ + (static_cast<double>(per_second) * passed.count()));
    at_ = now;
    const std::int64_t taken = std::min(wanted, static_cast<std::int64_t>(left_));
    left_ -= static_cast<double>(taken);
    return taken;
  }

 private:
  double left_ = 0;
  Instant at_;
};

}  // namespace airlock
