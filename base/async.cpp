#include "base/async.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/post.hpp>

namespace airlock {

void spawn(const Executor& executor, Task<void> task) {
  asio::co_spawn(executor, std::move(task), [](const std::exception_ptr& escaped) {
    try {
      if (escaped) std::rethrow_exception(escaped);
    } catch (const std::exception& exception) {
      spdlog::error("a background task failed: {}", exception.what());
    }
  });
}

void post(const Executor& executor, std::function<void()> work) {
  asio::post(executor, [work = std::move(work)] { work(); });
}

Task<void> until_called(std::function<void(std::function<void()>)> start) {
  const auto initiate = [&start](auto handler) {
    auto home = asio::prefer(asio::get_associated_executor(handler),
                             asio::execution::outstanding_work.tracked);
    auto slot = std::make_shared<decltype(handler)>(std::move(handler));
    start([home, slot] { asio::post(home, std::move(*slot)); });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void()>(initiate,
                                                                       asio::use_awaitable);
}

Task<std::optional<Error>> error_from(Task<void> task) {
  try {
    co_await std::move(task);
  } catch (const std::exception& exception) {
    co_return error_of(exception);
  }
  co_return std::nullopt;
}

Task<void> interruptible(asio::cancellation_signal& interrupt, Task<void> task) {
  const Executor executor = co_await asio::this_coro::executor;
  const auto initiate = [&](auto handler) {
    if (auto caller = asio::get_associated_cancellation_slot(handler); caller.is_connected()) {
      caller.assign([&interrupt](asio::cancellation_type type) { interrupt.emit(type); });
    }
    auto finish = [&interrupt, handler = std::move(handler)](std::exception_ptr error) mutable {
      interrupt.slot().clear();
      std::move(handler)(std::move(error));
    };
    asio::co_spawn(executor, std::move(task),
                   asio::bind_cancellation_slot(interrupt.slot(), std::move(finish)));
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void(std::exception_ptr)>(
      initiate, asio::use_awaitable);
}

Task<void> finally(Task<void> task, Task<void> clean_up) {
  const Executor executor = co_await asio::this_coro::executor;
  std::exception_ptr thrown;
  try {
    co_await std::move(task);
  } catch (...) {
    thrown = std::current_exception();
  }
  const bool throws_if_cancelled = co_await asio::this_coro::throw_if_cancelled();
  co_await asio::this_coro::throw_if_cancelled(false);
  auto uncancellable =
      asio::co_spawn(executor, std::move(clean_up),
                     asio::bind_cancellation_slot(asio::cancellation_slot(), asio::use_awaitable));
  try {
    co_await std::move(uncancellable);
  } catch (...) {
    if (!thrown) thrown = std::current_exception();
  }
  co_await asio::this_coro::throw_if_cancelled(throws_if_cancelled);
  if (thrown) std::rethrow_exception(thrown);
}

Task<void> Condition::wait() {
  return until([has_waited = false]() mutable { return std::exchange(has_waited, true); });
}

Task<std::tuple<boost::system::error_code>> Condition::notified() {
  return timer_.async_wait(asio::as_tuple(asio::use_awaitable));
}

void Condition::require_wanted(asio::cancellation_state state) {
  if (state.cancelled() == asio::cancellation_type::none) return;
  throw boost::system::system_error(asio::error::operation_aborted);
}

struct Semaphore::Waiter {
  Waiter(Semaphore& awaited, std::string party)
      : semaphore(awaited),
        queue(awaited.queues_.try_emplace(std::move(party)).first),
        place(queue->second.insert(queue->second.end(), this)),
        changed(awaited.executor_) {}
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter() {
    if (!is_served) leave_queue();
  }

  void leave_queue() {
    queue->second.erase(place);
    if (queue->second.empty()) semaphore.queues_.erase(queue);
  }

  Semaphore& semaphore;
  decltype(queues_)::iterator queue;
  std::list<Waiter*>::iterator place;
  Condition changed;
  bool is_served = false;
  Guard guard{nullptr, release};  ///< Frees the slot of a waiter cancelled after being served.
};

Task<Semaphore::Guard> Semaphore::acquire(std::string party) {
  if (taken_ < places_) {
    ++taken_;
    co_return Guard(this, release);
  }
  Waiter waiter(*this, std::move(party));
  co_await waiter.changed.until([&] { return waiter.is_served; });
  co_return std::move(waiter.guard);
}

void Semaphore::resize(int places) {
  places_ = places;
  serve_waiters();
}

void Semaphore::release(Semaphore* semaphore) {
  --semaphore->taken_;
  semaphore->serve_waiters();
}

void Semaphore::serve_waiters() {
  for (; taken_ < places_ && !queues_.empty(); ++taken_) {
    auto next = queues_.upper_bound(served_last_);
    if (next == queues_.end()) next = queues_.begin();
    served_last_ = next->first;
    Waiter& waiter = *next->second.front();
    waiter.leave_queue();
    waiter.is_served = true;
    waiter.guard.reset(this);
    waiter.changed.notify();
  }
}

std::size_t Semaphore::waiting_of(const std::string& party) const {
  const auto found = queues_.find(party);
  return found == queues_.end() ? 0 : found->second.size();
}

namespace {

template <std::size_t count, class Ending>
Task<void> run_group(std::array<Task<void>, count> tasks, Ending ending) {
  const Executor executor = co_await asio::this_coro::executor;
  auto group = std::apply(
      [&](auto&... each) {
        return asio::experimental::make_parallel_group(
            asio::co_spawn(executor, std::move(each), asio::deferred)...);
      },
      tasks);
  const auto rethrow = [](const auto& order, const auto&... thrown) {
    const std::array errors{thrown...};
    for (const std::size_t index : order) {
      if (errors[index]) std::rethrow_exception(errors[index]);
      if (std::same_as<Ending, asio::experimental::wait_for_one>) return;
    }
  };
  std::apply(rethrow, co_await group.async_wait(ending, asio::use_awaitable));
}

}  // namespace

Task<void> both(Task<void> first, Task<void> second) {
  return run_group(std::array{std::move(first), std::move(second)},
                   asio::experimental::wait_for_one_error());
}

template <std::size_t count>
Task<void> first_of(std::array<Task<void>, count> tasks) {
  return run_group(std::move(tasks), asio::experimental::wait_for_one());
}

template Task<void> first_of(std::array<Task<void>, 2>);
template Task<void> first_of(std::array<Task<void>, 3>);
template Task<void> first_of(std::array<Task<void>, 5>);

Task<void> together(Task<void> first, Task<void> second) {
  const Executor executor = co_await asio::this_coro::executor;
  struct Outcome {
    Condition changed;
    bool known = false;
    std::exception_ptr thrown;
  };
  const auto outcome = std::make_shared<Outcome>(Outcome{Condition(executor)});
  asio::co_spawn(executor, std::move(first), [outcome](std::exception_ptr thrown) {
    outcome->known = true;
    outcome->thrown = std::move(thrown);
    outcome->changed.notify();
  });
  try {
    co_await finally(std::move(second), outcome->changed.until([&] { return outcome->known; }));
  } catch (...) {
    if (!outcome->thrown) throw;
  }
  if (outcome->thrown) std::rethrow_exception(outcome->thrown);
}

}  // namespace airlock
