#pragma once

#include "base/async.hpp"
#include "base/time.hpp"

namespace airlock {

/// A pending call from Clock::after(). Dropping the alarm cancels the call.
using Alarm = SharedGuard<class Clock>;

/// Time and timers, replaceable in tests. Only now() may be called from outside the I/O thread.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual Alarm after(Duration delay, std::function<void()> ring) = 0;

  Task<void> sleep(Duration delay);

  /// Returns whether `task` finished within `limit`. If not, it is cancelled and unwound first.
  Task<bool> finishes_within(Duration limit, Task<void> task);

  /// Like finishes_within(), but throws `late`.
  template <class T>
  Task<T> within(Duration limit, Task<T> task, Error late) {
    if constexpr (std::is_void_v<T>) {
      if (!co_await finishes_within(limit, std::move(task))) throw Failure(std::move(late));
    } else {
      std::optional<T> value;
      const auto keep_value = [&]() -> Task<void> { value = co_await std::move(task); };
      co_await within(limit, keep_value(), std::move(late));
      co_return std::move(*value);
    }
  }
};

class SystemClock final : public Clock {
 public:
  explicit SystemClock(Executor executor) : executor_(std::move(executor)) {}
  [[nodiscard]] Instant now() const override;
  [[nodiscard]] Alarm after(Duration delay, std::function<void()> ring) override;

 private:
  Executor executor_;
};

class DataThreads;

/// The executors and the clock that coroutines need to work without blocking the I/O thread.
struct Runtime {
  Executor io;
  Executor pool;  ///< Threads for short blocking() calls.
  Executor bulk;  ///< Threads for long work on whole disks and memories, so `pool` stays free.
  Clock& clock;
  DataThreads* data = nullptr;  ///< Null in a simulation, where one thread does everything.

  /// An event loop for the bulk bytes of one guest or one connection. `clock` has no timers there.
  [[nodiscard]] Executor data_thread() const;
};

}  // namespace airlock
