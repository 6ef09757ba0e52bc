#pragma once

#include "base/async.hpp"

namespace airlock::net {

using SteadyClock = std::chrono::steady_clock;

/// What a step has achieved.
enum class Progress { blocked, moved, done };

inline Progress progress_if(bool has_moved) {
  return has_moved ? Progress::moved : Progress::blocked;
}

/// Drives one connection's work. The work is a step that does all it can without waiting, and is
/// called again whenever one of the connection's sockets is ready. So it can serve both directions
/// of two sockets with no coroutine for each, and nothing allocated for a piece of data.
class Wakeup {
 public:
  explicit Wakeup(const Executor& executor) : timer_(executor), ended_(executor) {}
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;
  ~Wakeup() = default;

  [[nodiscard]] Executor executor() { return timer_.get_executor(); }

  /// Calls `step` until it is done, and throws what it throws. One call at a time.
  Task<void> run(std::function<Progress()> step);
  /// Like run(), but throws `service_unavailable` once `limit` has passed.
  Task<void> run_within(SteadyClock::duration limit, std::function<Progress()> step);

  void notify();
  /// Only the earliest time is kept, so a step asks again each time that it is blocked.
  void notify_at(SteadyClock::time_point time);

 private:
  bool take_steps(const std::function<Progress()>& step);

  asio::steady_timer timer_;
  bool is_timer_set_ = false;
  Condition ended_;
  const std::function<Progress()>* step_ = nullptr;
  std::exception_ptr thrown_;
  std::shared_ptr<Done> alive_ = std::make_shared<Done>();
};

}  // namespace airlock::net
