#include "actors/runners/unfenced_time.hpp"

#include "actors/runners/held_disks.hpp"

namespace airlock {
namespace {

constexpr int fence_samples = 10;

/// Made of alarms, since nearly every task ends before the first, and to cancel a coroutine that
/// waits beside it would cost more than most tasks do.
struct Countdown : std::enable_shared_from_this<Countdown> {
  Countdown(const Services& host, Duration limit) : services(host), step(limit / fence_samples) {}

  void arm() {
    alarm = services.runtime.clock.after(
        step, [this] { spawn(services.runtime.io, sample(services, weak_from_this())); });
  }

  static Task<void> sample(const Services& host, std::weak_ptr<Countdown> wanted) {
    bool is_excused = false;
    const auto look = [&]() -> Task<void> { is_excused = co_await is_fenced_now(host); };
    co_await error_from(look());
    const std::shared_ptr<Countdown> self = wanted.lock();
    if (!self) co_return;
    if (is_excused || --self->left > 0) co_return self->arm();
    self->interrupt.emit(asio::cancellation_type::terminal);
  }

  const Services& services;
  Duration step;
  int left = fence_samples;
  Alarm alarm;
  asio::cancellation_signal interrupt;
};

}  // namespace

Task<bool> is_fenced_now(const Services& services) {
  if (services.registry == nullptr) co_return false;
  co_return co_await services.on_pool([&] { return is_fenced(services.data); });
}

Task<void> within_unfenced_time(const Services& services, Duration limit, Task<void> task,
                                Error late) {
  const auto countdown = std::make_shared<Countdown>(services, limit);
  countdown->arm();
  try {
    co_await interruptible(countdown->interrupt, std::move(task));
  } catch (const std::exception&) {
    if (countdown->left > 0) throw;
    throw Failure(std::move(late));
  }
}

}  // namespace airlock
