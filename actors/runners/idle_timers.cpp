#include "actors/runners/idle_timers.hpp"

#include "events/idle_deadlines.hpp"

namespace airlock {
namespace {

// Timers count elapsed time, and deadlines are dates, which jump when the host's clock is set.
constexpr Duration idle_delay_max = std::chrono::hours(1);

}  // namespace

void IdleTimers::observe(const Sandbox& sandbox) {
  if (const std::optional<Instant> due = idle_check_time(sandbox)) {
    set(sandbox.id, std::clamp(*due - services_.runtime.clock.now(), Duration(1), idle_delay_max));
  } else {
    alarms_.erase(sandbox.id);
  }
}

void IdleTimers::set(const std::string& id, Duration delay) {
  alarms_[id] =
      services_.runtime.clock.after(delay, [this, id] { spawn(services_.runtime.io, ring(id)); });
}

Task<void> IdleTimers::ring(std::string id) {
  try {
    const ApplyIdlePolicy apply{services_.new_id_within(id, id_prefix::operation)};
    const Alarm rung = alarms_.contains(id) ? alarms_.at(id) : Alarm();
    const Sandbox sandbox = co_await services_.entities.submit(id, apply, {});
    // If the alarm has changed meanwhile, a newer state has set it.
    if (alarms_.contains(id) && alarms_.at(id) == rung) observe(sandbox);
  } catch (const Failure&) {
    set(id, retry_delay);
  }
}

}  // namespace airlock
