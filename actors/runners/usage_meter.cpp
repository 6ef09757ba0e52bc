#include "actors/runners/usage_meter.hpp"
#include "events/sandbox_status.hpp"
#include "vmm-adapter/memory_gauge.hpp"

namespace airlock {
namespace {

// A guest can end its VM at any moment, and takes what is not yet sampled with it. But little
// changes unless it works, so an idle one gets only a glance at its CPU time.
constexpr Duration glance_interval = std::chrono::seconds(2);
constexpr std::int64_t unsampled_cpu_us_max = 100'000;
constexpr Duration sampling_interval_max = std::chrono::minutes(1);
// How much work a host's crash can take out of the totals.
constexpr Duration unrecorded_work_max = std::chrono::minutes(1);

}  // namespace

UsageMeter::UsageMeter(const Services& services, const Sandbox& sandbox)
    : services_(services),
      id_(sandbox.id),
      recorded_(sandbox.usage.of_vms),
      totals_(recorded_.totals),
      reading_(recorded_.reading),
      sampling_(services.runtime.io, 1) {
  // An earlier server may have left no reading of this VM, which has lived at least since then.
  if (holds_machine(sandbox) && sandbox.updated_at > recorded_.reading.at)
    first_seen_at_ = sandbox.updated_at;
}

Task<bool> UsageMeter::sample() {
  const Semaphore::Guard alone = co_await sampling_.acquire();
  std::optional<VmReading> reading =
      co_await services_.vmm.measure(services_.data.sandboxes() / id_);
  // Only the constructor puts it past the latest reading.
  const bool is_adopted = first_seen_at_ > reading_.at;
  const Instant now = services_.runtime.clock.now();
  const Instant began_at = is_adopted ? std::exchange(first_seen_at_, {}) : now;
  if (!reading) co_return false;
  reading->at = now;
  if (reading->process != reading_.process) {
    first_seen_at_ = std::min(began_at, now);
    reading_ = {
        .process = reading->process, .at = first_seen_at_, .memory_bytes = reading->memory_bytes};
  }
  totals_ = totals_ + usage_between(reading_, *reading);
  reading_ = std::move(*reading);
  co_return true;
}

Task<void> UsageMeter::run() {
  Clock& clock = services_.runtime.clock;
  is_closed_ = false;
  for (;;) {
    bool has_vm = true;
    const auto sample_and_record = [&]() -> Task<void> {
      has_vm = co_await sample();
      if (has_vm && is_worth_recording()) co_await services_.entities.submit(id_, measured(), {});
    };
    co_await error_from(sample_and_record());  // The next sample makes up for it.
    // Whoever watches the VM reports its end.
    if (!has_vm) co_await Condition(services_.runtime.io).until([] { return false; });
    do {
      // All meters wake together, which spares an idle host.
      co_await clock.sleep(glance_interval - clock.now().time_since_epoch() % glance_interval);
    } while (!is_worth_sampling());
  }
}

bool UsageMeter::is_worth_sampling() const {
  const Instant now = services_.runtime.clock.now();
  return hour_of(now) != hour_of(reading_.at) || abs(now - reading_.at) >= sampling_interval_max ||
         cpu_us_of(reading_.pid).value_or(0) - reading_.cpu_us > unsampled_cpu_us_max;
}

Task<void> UsageMeter::close() {
  co_await error_from(discard(sample()));  // Nothing may keep a VM from being ended.
  is_closed_ = true;
}

UsageMeasured UsageMeter::measured() const {
  return {totals_, reading_, std::max(recorded_.reading.at, first_seen_at_)};
}

// A node of 0.1.0 could not read the event.
std::optional<UsageMeasured> UsageMeter::remainder() const {
  const bool has_some = is_closed_ && totals_ != recorded_.totals;
  return has_some && services_.log.keeps_text_apart() ? std::optional(measured()) : std::nullopt;
}

bool UsageMeter::is_worth_recording() const {
  const Instant since = measured().since;
  const std::chrono::microseconds work((totals_ - recorded_.totals).cpu_us);
  const bool has_news =
      work >= unrecorded_work_max || reading_.process != recorded_.reading.process;
  const bool is_due = has_news && reading_.at - since >= unrecorded_work_max;
  return (is_due || hour_of(reading_.at) > hour_of(since)) && services_.log.keeps_text_apart();
}

}  // namespace airlock
