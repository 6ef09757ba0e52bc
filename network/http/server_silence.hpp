#pragma once

#include "network/stream/wakeup.hpp"

namespace airlock::net {

/// Tells when a server has paused of its own accord. A guest can also make it pause, by not
/// reading, and could thus cut a secret where it likes. So after a stall only a much longer pause
/// counts.
class ServerSilence {
 public:
  void note_bytes() { has_heard_ = true; }
  void note_stall() { has_stalled_ = true; }

  /// Call it while the server could send and does not. If it is too soon, `wakeup` gets a timer.
  bool is_long(Wakeup& wakeup) {
    const SteadyClock::time_point now = SteadyClock::now();
    if (std::exchange(has_heard_, false))
      long_at_ = std::max(long_at_, now + std::chrono::milliseconds(250));
    if (std::exchange(has_stalled_, false)) long_at_ = now + std::chrono::seconds(5);
    if (now < long_at_) wakeup.notify_at(long_at_);
    return now >= long_at_;
  }

 private:
  bool has_heard_ = false;
  bool has_stalled_ = false;
  SteadyClock::time_point long_at_;
};

}  // namespace airlock::net
