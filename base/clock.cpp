#include "base/clock.hpp"

#include "base/data_threads.hpp"

namespace airlock {

Task<void> Clock::sleep(Duration delay) {
  Condition changed(co_await asio::this_coro::executor);
  bool rung = false;
  const Alarm alarm = after(delay, [&] {
    rung = true;
    changed.notify();
  });
  co_await changed.until([&] { return rung; });
}

Task<bool> Clock::finishes_within(Duration limit, Task<void> task) {
  asio::cancellation_signal interrupt;
  bool late = false;
  const Alarm alarm = after(limit, [&] {
    late = true;
    interrupt.emit(asio::cancellation_type::terminal);
  });
  try {
    co_await interruptible(interrupt, std::move(task));
  } catch (const std::exception&) {
    if (!late) throw;
    co_return false;
  }
  co_return true;
}

Executor Runtime::data_thread() const { return data != nullptr ? data->next() : io; }

Instant SystemClock::now() const {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

Alarm SystemClock::after(Duration delay, std::function<void()> ring) {
  auto timer = std::make_shared<asio::steady_timer>(executor_, delay);
  // A timer that has already expired is not cancelled by its destructor.
  timer->async_wait([wanted = std::weak_ptr(timer), ring = std::move(ring)](auto /*error*/) {
    if (!wanted.expired()) ring();
  });
  return Alarm(timer);
}

}  // namespace airlock
