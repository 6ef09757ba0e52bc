#pragma once

#include <caf/detail/test_actor_clock.hpp>
#include <caf/execution_unit.hpp>
#include <caf/resumable.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <deque>
#include <mutex>

#include "base/async.hpp"

namespace airlock {

/// Runs CAF's actors on an event loop, in place of CAF's own workers. A rule takes microseconds,
/// which is less than waking another thread for it. Any thread may send them messages.
class LoopScheduler final : public caf::scheduler::abstract_coordinator, caf::execution_unit {
 public:
  /// With no loop, actors run only in step().
  LoopScheduler(caf::actor_system& actors, std::optional<Executor> loop)
      : abstract_coordinator(actors), execution_unit(&actors), loop_(std::move(loop)) {}

  void enqueue(caf::resumable* job) override {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(job);
    if (!loop_ || std::exchange(is_posted_, true)) return;
    post(*loop_, [this] {
      while (step()) continue;
    });
  }

  /// Lets one actor handle one message. False if none has any.
  bool step() {
    std::unique_lock lock(mutex_);
    if (jobs_.empty()) return is_posted_ = false;
    caf::resumable* job = jobs_.front();
    jobs_.pop_front();
    lock.unlock();
    if (job->resume(this, 1) == caf::resumable::resume_later) {
      enqueue(job);
    } else {
      intrusive_ptr_release(job);
    }
    return true;
  }

  /// Call it before the event loop is destroyed.
  void leave_loop() {
    const std::lock_guard lock(mutex_);
    loop_.reset();
  }

  /// A clock that never advances, since no actor sets a timeout.
  caf::actor_clock& clock() noexcept override { return clock_; }

 private:
  void exec_later(caf::resumable* job) override { enqueue(job); }

  void stop() override {
    while (step()) continue;
    stop_actors();
  }

  std::mutex mutex_;
  std::optional<Executor> loop_;
  std::deque<caf::resumable*> jobs_;
  bool is_posted_ = false;
  caf::detail::test_actor_clock clock_;
};

}  // namespace airlock
