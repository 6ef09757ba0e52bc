#pragma once

#include "base/async.hpp"

namespace airlock {

/// Runs `task` on the event loop `thread`, and passes on its outcome. Cancelling the caller cancels
/// the task, and the caller goes on only once that has ended. So the task may borrow what is the
/// caller's alone.
Task<void> run_on(Executor thread, Task<void> task);

template <class T>
Task<T> run_on(Executor thread, Task<T> task) {
  std::optional<T> value;
  const auto keep_value = [&]() -> Task<void> { value.emplace(co_await std::move(task)); };
  co_await run_on(std::move(thread), keep_value());
  co_return std::move(*value);
}

}  // namespace airlock
