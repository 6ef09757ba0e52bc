#include "guest/agent/event_loop.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <limits>

namespace airlock::guest {
namespace {

int epoll_timeout(Clock::time_point deadline) {
  if (deadline == never) return -1;
  if (deadline == at_once) return 0;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(
      std::clamp<std::int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace

EventLoop::EventLoop() : epoll_(check(epoll_create1(EPOLL_CLOEXEC), "make an epoll set")) {}

void EventLoop::wait(Clock::time_point deadline) {
  std::array<epoll_event, 32> events;
  const int count =
      epoll_wait(epoll_.number(), events.data(), events.size(), epoll_timeout(deadline));
  if (count < 0 && errno != EINTR) throw_errno("wait for", "events");
  for (int index = 0; index < count; ++index) {
    const std::uint64_t key = events[index].data.u64;
    const auto found = handlers_.find(key);
    if (found == handlers_.end()) continue;
    const auto handler = found->second;  // A copy, which outlives the watch.
    // A failure must not end the loop: a later edge-triggered event would not be reported again.
    try {
      handler();
    } catch (const std::exception& error) {
      report(error.what());
    }
  }
}

Watch::Watch(EventLoop& loop, const Descriptor& file, std::uint32_t events,
             std::function<void()> handler)
    : loop_(loop), file_(file.number()), key_(++loop.watches_made_) {
  epoll_event event{.events = events, .data = {.u64 = key_}};
  check(epoll_ctl(loop_.epoll_.number(), EPOLL_CTL_ADD, file_, &event), "watch a descriptor");
  loop_.handlers_.emplace(key_, std::move(handler));
}

Watch::~Watch() {
  epoll_ctl(loop_.epoll_.number(), EPOLL_CTL_DEL, file_, nullptr);
  loop_.handlers_.erase(key_);
}

}  // namespace airlock::guest
