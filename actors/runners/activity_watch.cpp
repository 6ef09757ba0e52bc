#include "actors/runners/activity_watch.hpp"

#include <spdlog/spdlog.h>

#include "events/idle_deadlines.hpp"
#include "vmm-adapter/link/disk_requests.hpp"

namespace airlock {
namespace {

constexpr Duration look_interval_min = std::chrono::seconds(1);
constexpr Duration look_interval_max = std::chrono::minutes(5);
constexpr Duration sample_timeout = std::chrono::seconds(10);
constexpr double busy_cpu_share = 0.1;

Duration look_interval(const IdlePolicy& policy) {
  Duration interval = look_interval_max;
  for (const IdleStage& stage : policy.stages) {
    if (stage.spares_busy) interval = std::min(interval, Duration(stage.after_ms / 100));
  }
  return std::max(interval, look_interval_min);
}

}  // namespace

Task<void> ActivityWatch::run() {
  Clock& clock = services_.runtime.clock;
  for (;;) {
    co_await updated_.until([this] { return sandbox_.spec.policy.spares_busy(); });
    looked_at_ = std::min(looked_at_, clock.now());  // The host's clock may have been set back.
    if (const Duration rest = next_look() - clock.now(); rest > Duration::zero()) {
      const Alarm alarm = clock.after(rest, [this] { updated_.notify(); });
      co_await updated_.wait();
      continue;
    }
    if (const std::optional<Error> error = co_await error_from(look())) {
      spdlog::debug("the idle policy of {} will be tried again: {}", sandbox_.id, error->message);
    }
    looked_at_ = clock.now();
  }
}

Instant ActivityWatch::next_look() const {
  const Instant latest = looked_at_ + look_interval(sandbox_.spec.policy);
  const Instant earliest = looked_at_ + look_interval_min;
  return std::clamp(idle_check_time(sandbox_, true).value_or(latest), earliest, latest);
}

Task<void> ActivityWatch::look() {
  const bool is_busy = co_await has_command(services_, sandbox_.id) || co_await uses_cpu();
  const Instant now = services_.runtime.clock.now();
  // Work that has ended since the last look may have ended just now.
  if (is_busy || was_busy_) busy_at_ = now;
  was_busy_ = is_busy;
  if (!idle_action_due(sandbox_, now, true)) co_return;
  const ApplyIdlePolicy apply{services_.new_id_within(sandbox_.id, id_prefix::operation), busy_at_};
  co_await services_.entities.submit(sandbox_.id, apply, {});
}

Task<bool> has_command(const Services& services, std::string sandbox) {
  co_return co_await services.on_pool([&] {
    return std::ranges::any_of(
        services.views.live_session_ids(sandbox), [&](const std::string& id) {
          const auto session = services.views.find<Session>(id);
          return session.in_guest() && session.kind == SessionKind::process && !session.is_late();
        });
  });
}

Task<bool> ActivityWatch::uses_cpu() {
  if (!last_sample_) {
    last_sample_ = co_await sample();
    co_await services_.runtime.clock.sleep(look_interval_min);
  }
  const std::optional<UsageSample> before = last_sample_;
  last_sample_ = co_await sample();
  if (!before || !last_sample_) co_return true;  // It may be too busy to answer.
  const double used = static_cast<double>(last_sample_->usage.cpu_microseconds) -
                      static_cast<double>(before->usage.cpu_microseconds);
  const std::chrono::duration<double, std::micro> passed = last_sample_->at - before->at;
  co_return used > busy_cpu_share* passed.count();
}

Task<std::optional<UsageSample>> ActivityWatch::sample() const {
  std::optional<UsageSample> taken;
  const auto ask = [&]() -> Task<void> {
    Watchers::Watch watch(services_.watchers, sandbox_.id);
    while (!machine_.guest()) co_await watch.next_change();
    const std::shared_ptr<Guest> linked = machine_.guest();
    const protocol::Usage usage = co_await usage_of(*linked);
    taken = UsageSample{services_.runtime.clock.now(), usage};
  };
  co_await error_from(discard(services_.runtime.clock.finishes_within(sample_timeout, ask())));
  co_return taken;
}

}  // namespace airlock
