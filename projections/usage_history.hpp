#pragma once

#include <deque>

#include "base/time.hpp"
#include "guest/protocol/messages.hpp"

namespace airlock {

struct UsageSample {
  Instant at;
  protocol::Usage usage;
};

/// What a guest has lately said about its use of memory, disk and CPU. It is not stored.
class UsageHistory {
 public:
  static constexpr std::size_t samples_max = 64;

  void add(const UsageSample& sample) {
    if (samples_.size() == samples_max) samples_.pop_front();
    samples_.push_back(sample);
  }

  /// Oldest first.
  [[nodiscard]] const std::deque<UsageSample>& samples() const { return samples_; }

 private:
  std::deque<UsageSample> samples_;
};

}  // namespace airlock
