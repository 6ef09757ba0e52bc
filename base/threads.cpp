#include "base/threads.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/thread_pool.hpp>
#include <thread>

#include "base/data_threads.hpp"
#include "base/event_loop.hpp"

namespace airlock {
namespace {

// These threads mostly wait for the disk, so there are more of them than cores.
constexpr std::size_t blocking_threads = 16;
constexpr int hand_overs_max = 4;

}  // namespace

struct Threads::Parts {
  EventLoop io;
  SystemClock clock{io.get_executor()};
  DataThreads data;
  asio::thread_pool pool{blocking_threads};
  asio::thread_pool bulk{std::max(4U, 2 * std::thread::hardware_concurrency()) + 4};
  asio::thread_pool log{1};
};

Threads::Threads() : parts_(std::make_unique<Parts>()) {
  post(log_executor(), [] { pthread_setname_np(pthread_self(), "airlock-log"); });
}

Threads::~Threads() { shut_down(); }

Runtime Threads::runtime() {
  return {parts_->io.get_executor(), parts_->pool.get_executor(), parts_->bulk.get_executor(),
          parts_->clock, &parts_->data};
}

Executor Threads::log_executor() { return parts_->log.get_executor(); }

void Threads::run(Task<void> task) {
  std::exception_ptr thrown;
  asio::co_spawn(parts_->io, std::move(task), [&](std::exception_ptr error) {
    thrown = std::move(error);
    parts_->io.stop();
  });
  parts_->io.restart();
  parts_->io.run();
  if (thrown) std::rethrow_exception(thrown);
}

void Threads::shut_down() {
  parts_->data.stop();
  parts_->pool.join();
  parts_->bulk.join();
  parts_->log.join();
  // A coroutine that waits in run_on() is unwound after its task, by its own loop. They nest.
  for (int depth = 0; depth < hand_overs_max; ++depth) {
    parts_->io.abandon_work();
    parts_->data.abandon_work();
  }
}

}  // namespace airlock
