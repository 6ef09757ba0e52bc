#pragma once

#include <array>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/this_coro.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "base/error.hpp"
#include "base/shared_guard.hpp"

/// Coroutine helpers. A coroutine stays on the one thread that runs its executor, so its own data
/// needs no lock.
namespace airlock {

namespace asio = boost::asio;

using Executor = asio::any_io_executor;

template <class T>
using Task = asio::awaitable<T>;

template <class T>
using Callback = std::function<void(Result<T>)>;

/// Starts `task` in the background. An exception that escapes it is logged.
void spawn(const Executor& executor, Task<void> task);

/// Runs `work` later on `executor`. Any thread may call this.
void post(const Executor& executor, std::function<void()> work);

/// Waits until the function handed to `start` is called, from any thread. It cannot be cancelled.
Task<void> until_called(std::function<void(std::function<void()>)> start);

/// Waits for the callback handed to `start`, and returns its value or throws its error.
template <class T>
Task<T> await_callback(std::function<void(Callback<T>)> start) {
  std::optional<Result<T>> outcome;
  co_await until_called([&](std::function<void()> resume) {
    start([&outcome, resume = std::move(resume)](Result<T> result) {
      outcome = std::move(result);
      resume();
    });
  });
  co_return std::move(outcome->value());
}

/// Runs the blocking `work` on the thread pool `pool`, and passes on its result or exception.
template <class Work, class T = std::invoke_result_t<Work>>
Task<T> blocking(Executor pool, Work work) {
  if constexpr (std::is_void_v<T>) {
    co_await blocking(std::move(pool), [&] { return work(), Done{}; });
  } else {
    co_return co_await await_callback<T>([&](Callback<T> done) {
      post(pool, [&work, done = std::move(done)] { done(attempt(work)); });
    });
  }
}

template <class T>
Task<void> discard(Task<T> task) {
  co_await std::move(task);
}

/// Turns what `task` throws into a value, since a catch block cannot await.
Task<std::optional<Error>> error_from(Task<void> task);

/// Runs `task` so that `interrupt` can cancel it and leave the caller running.
/// Cancelling the caller cancels it too.
Task<void> interruptible(asio::cancellation_signal& interrupt, Task<void> task);

/// Runs `task`, and then `clean_up` to its end, even if `task` throws or is cancelled.
Task<void> finally(Task<void> task, Task<void> clean_up);

/// A condition variable for coroutines.
class Condition {
 public:
  explicit Condition(const Executor& executor)
      : timer_(executor, asio::steady_timer::time_point::max()) {}

  void notify() { timer_.cancel(); }

  /// Waits for notify(). May wake spuriously, so recheck the condition. Throws if cancelled.
  Task<void> wait();

  // A cancellation is thrown anew in each coroutine that it leaves, so this calls no other.
  template <class Predicate>
  Task<void> until(Predicate holds) {
    while (!holds()) {
      co_await notified();
      require_wanted(co_await asio::this_coro::cancellation_state);
    }
  }

 private:
  Task<std::tuple<boost::system::error_code>> notified();
  static void require_wanted(asio::cancellation_state state);

  asio::steady_timer timer_;
};

/// A counting semaphore for coroutines, fair between parties such as tenants: parties are served
/// round-robin, each in order of arrival, so a party with many waiters delays only itself.
class Semaphore {
 public:
  using Guard = std::unique_ptr<Semaphore, void (*)(Semaphore*)>;

  Semaphore(Executor executor, int places) : executor_(std::move(executor)), places_(places) {}

  Task<Guard> acquire(std::string party = {});
  /// Those who hold a place keep it.
  void resize(int places);

  [[nodiscard]] std::size_t waiting_of(const std::string& party) const;

 private:
  struct Waiter;

  static void release(Semaphore* semaphore);
  void serve_waiters();

  Executor executor_;
  int places_;
  int taken_ = 0;
  std::map<std::string, std::list<Waiter*>> queues_;  ///< Waiters by party; no list is empty.
  std::string served_last_;
};

/// Runs both tasks to completion concurrently. If both throw, `first`'s exception is rethrown.
Task<void> together(Task<void> first, Task<void> second);

/// Runs both tasks concurrently. If one throws, the other is cancelled. Cancelling the caller
/// cancels both.
Task<void> both(Task<void> first, Task<void> second);

/// It exists for two, three and five tasks, since each kind takes long to compile.
template <std::size_t count>
Task<void> first_of(std::array<Task<void>, count> tasks);

/// Runs the tasks until one ends, cancels the others, and passes on the outcome of that one.
template <std::same_as<Task<void>>... Tasks>
Task<void> either(Tasks... tasks) {
  return first_of(std::array{std::move(tasks)...});
}

}  // namespace airlock
