#pragma once

#include <sys/epoll.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point never = Clock::time_point::max();
inline constexpr Clock::time_point at_once{};

class EventLoop {
 public:
  EventLoop();
  /// Sleeps until a descriptor is ready or `deadline` has come, and calls each ready Watch once.
  void wait(Clock::time_point deadline);

 private:
  friend class Watch;
  Descriptor epoll_;
  // By a number that is never reused, so that a stale event cannot reach a newer watch.
  std::map<std::uint64_t, std::function<void()>> handlers_;
  std::uint64_t watches_made_ = 0;
};

/// Calls `handler` whenever `file` has one of the epoll `events`, until the watch is destroyed. Any
/// handler may destroy any watch, even its own. `file` must stay open that long.
class Watch {
 public:
  Watch(EventLoop& loop, const Descriptor& file, std::uint32_t events,
        std::function<void()> handler);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

 private:
  EventLoop& loop_;
  int file_;
  std::uint64_t key_;
};

}  // namespace airlock::guest
