#include "network/stream/wakeup.hpp"

#include "base/shared_guard.hpp"

namespace airlock::net {

bool Wakeup::take_steps(const std::function<Progress()>& step) {
  constexpr int steps_per_turn = 8;  // Then the thread's other connections get theirs.
  for (int taken = 0; taken < steps_per_turn; ++taken) {
    if (const Progress progress = step(); progress != Progress::moved)
      return progress == Progress::done;
  }
  post(executor(), [this, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) notify();
  });
  return false;
}

Task<void> Wakeup::run(std::function<Progress()> step) {
  if (take_steps(step)) co_return;
  step_ = &step;
  const ScopeExit leave([this] { step_ = nullptr; });
  while (step_ != nullptr) co_await ended_.wait();
  if (thrown_) std::rethrow_exception(std::exchange(thrown_, {}));
}

Task<void> Wakeup::run_within(SteadyClock::duration limit, std::function<Progress()> step) {
  return run([this, deadline = SteadyClock::now() + limit, step = std::move(step)] {
    if (SteadyClock::now() >= deadline) throw Failure(Errc::service_unavailable, "timed out");
    const Progress progress = step();
    if (progress == Progress::blocked) notify_at(deadline);
    return progress;
  });
}

void Wakeup::notify() {
  if (step_ == nullptr) return;
  try {
    if (!take_steps(*step_)) return;
  } catch (const std::exception&) {
    thrown_ = std::current_exception();
  }
  step_ = nullptr;
  ended_.notify();
}

void Wakeup::notify_at(SteadyClock::time_point time) {
  if (std::exchange(is_timer_set_, true) && timer_.expiry() <= time) return;
  timer_.expires_at(time);
  timer_.async_wait([this, alive = std::weak_ptr(alive_)](boost::system::error_code cancelled) {
    if (cancelled || alive.expired()) return;
    is_timer_set_ = false;
    notify();
  });
}

}  // namespace airlock::net
