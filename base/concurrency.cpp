#include "base/concurrency.hpp"

namespace airlock {
namespace {

Task<void> run_lanes(std::size_t lanes, const std::function<Task<void>()>& lane) {
  if (lanes == 1) co_return co_await lane();
  co_await together(lane(), run_lanes(lanes - 1, lane));
}

struct DetachedState {
  Condition changed;
  bool has_ended = false;
  std::optional<Error> error;
};

Task<void> run_detached(std::shared_ptr<DetachedState> state, Task<void> task) {
  state->error = co_await error_from(std::move(task));
  state->has_ended = true;
  state->changed.notify();
}

}  // namespace

Task<void> detached(Task<void> task) {
  const Executor executor = co_await asio::this_coro::executor;
  const auto state = std::make_shared<DetachedState>(Condition(executor));
  spawn(executor, run_detached(state, std::move(task)));
  co_await state->changed.until([&] { return state->has_ended; });
  if (state->error) throw Failure(*state->error);
}

Task<void> for_each_concurrently(std::size_t count, std::size_t lanes,
                                 std::function<Task<void>(std::size_t)> work) {
  std::size_t next = 0;
  std::optional<Error> failure;
  const std::function<Task<void>()> lane = [&]() -> Task<void> {
    while (next < count && !failure) {
      std::optional<Error> error = co_await error_from(work(next++));
      if (!failure) failure = std::move(error);
    }
  };
  if (count > 0) co_await run_lanes(std::min(count, lanes), lane);
  if (failure) throw Failure(*failure);
}

}  // namespace airlock
