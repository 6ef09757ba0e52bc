#pragma once

#include "network/stream/wakeup.hpp"

namespace airlock::net {

/// A guest's limit in one direction. After each piece, a connection waits until all that the guest
/// has moved is paid for. So connections take turns, and none needs a queue.
class Bandwidth {
 public:
  /// 0 lifts the limit.
  void set_mbit(int mbit) {
    bytes_per_second_ = std::int64_t{mbit} * 1'000'000 / 8;
    if (mbit == 0) paid_at_ = {};
  }

  /// The most to move at once.
  [[nodiscard]] std::size_t piece_of(std::size_t wanted) const {
    constexpr int pieces_per_second = 100;
    if (bytes_per_second_ == 0) return wanted;
    return std::min<std::size_t>(wanted, bytes_per_second_ / pieces_per_second);
  }

  /// When the next piece may be moved.
  [[nodiscard]] SteadyClock::time_point next_turn() const { return paid_at_; }

  void charge(std::size_t bytes) {
    if (bytes_per_second_ == 0) return;
    // This much idle time is saved up, which makes up for timers that ring late.
    constexpr std::chrono::milliseconds burst{50};
    paid_at_ = std::max(paid_at_, SteadyClock::now() - burst) +
               std::chrono::nanoseconds(static_cast<std::int64_t>(bytes) * 1'000'000'000 /
                                        bytes_per_second_);
  }

 private:
  std::int64_t bytes_per_second_ = 0;
  SteadyClock::time_point paid_at_;
};

}  // namespace airlock::net
