#pragma once

#include "base/async.hpp"
#include "base/time.hpp"

namespace airlock {

/// Dropping it cancels the call.
using Alarm = SharedGuard<class Clock>;

/// The passing of time, as a seam. Any thread may call now(); the rest is for the I/O thread.
class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual Instant now() const = 0;
  [[nodiscard]] virtual Alarm after(Duration delay, std::function<void()> ring) = 0;

  Task<void> sleep(Duration delay);

  /// Cancels `task` after `limit`, waits until it has unwound, and returns false.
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

/// What is needed to do I/O without blocking the I/O thread.
struct Runtime {
  Executor io;
  Executor pool;  ///< For blocking().
  Executor
      bulk;  ///< The same, for work on whole disks and memories, which nothing else waits behind.
  Clock& clock;
};

}  // namespace airlock
