#pragma once

#include "base/clock.hpp"

namespace airlock::http {

/// A deadline that is cheap to set and clear several times per request: the underlying timer is
/// rarely rearmed, and checks on expiry whether the deadline still stands.
class DeadlineTimer {
 public:
  explicit DeadlineTimer(const Executor& executor)
      : state_(std::make_shared<State>(Timer(executor))) {}

  void set(Duration delay, std::function<void()> on_expiry) {
    state_->due = Timer::clock_type::now() + delay;
    state_->on_expiry = std::move(on_expiry);
    if (!state_->is_armed || state_->due < state_->timer.expiry()) arm(state_);
  }

  void clear() { state_->on_expiry = nullptr; }

 private:
  using Timer = asio::steady_timer;

  struct State {
    Timer timer;
    Timer::time_point due;
    std::function<void()> on_expiry;
    bool is_armed = false;
  };

  static void arm(const std::shared_ptr<State>& state) {
    state->is_armed = true;
    state->timer.expires_at(state->due);
    state->timer.async_wait([wanted = std::weak_ptr(state)](boost::system::error_code error) {
      const std::shared_ptr<State> rung = wanted.lock();
      if (error || !rung) return;
      rung->is_armed = false;
      if (!rung->on_expiry) return;
      if (Timer::clock_type::now() < rung->due) return arm(rung);
      std::exchange(rung->on_expiry, nullptr)();
    });
  }

  std::shared_ptr<State> state_;
};

}  // namespace airlock::http
