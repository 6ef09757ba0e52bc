#include "base/run_on.hpp"

#include <boost/asio/append.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>

namespace airlock {

Task<void> run_on(Executor thread, Task<void> task) {
  const Executor caller = co_await asio::this_coro::executor;
  if (caller == thread) co_return co_await std::move(task);

  // Asio's own co_spawn can signal a cancellation on the other thread after freeing the signal.
  const auto initiate = [&](auto handler) {
    const auto interrupt = std::make_shared<asio::cancellation_signal>();
    if (auto slot = asio::get_associated_cancellation_slot(handler); slot.is_connected()) {
      slot.assign([thread, interrupt](asio::cancellation_type type) {
        post(thread, [interrupt, type] { interrupt->emit(type); });
      });
    }
    auto finish = [home = asio::prefer(caller, asio::execution::outstanding_work.tracked),
                   interrupt, handler = std::move(handler)](std::exception_ptr error) mutable {
      interrupt->slot().clear();
      asio::post(home, asio::append(std::move(handler), std::move(error)));
    };
    asio::post(thread, [&thread, &task, interrupt, finish = std::move(finish)]() mutable {
      asio::co_spawn(thread, std::move(task),
                     asio::bind_cancellation_slot(interrupt->slot(), std::move(finish)));
    });
  };
  co_await asio::async_initiate<const asio::use_awaitable_t<>, void(std::exception_ptr)>(
      initiate, asio::use_awaitable);
}

}  // namespace airlock
