#include "base/data_threads.hpp"

#include <sched.h>
#include <boost/asio/executor_work_guard.hpp>
#include <csignal>
#include <thread>

#include "base/event_loop.hpp"

namespace airlock {
namespace {

std::size_t usable_cores() {
  cpu_set_t cores{};
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
  return CPU_COUNT(&cores);
}

void run_data_loop(EventLoop& loop) {
  pthread_setname_np(pthread_self(), "airlock-data");
  // splice() and OpenSSL write to sockets with no MSG_NOSIGNAL.
  sigset_t broken_pipe{};
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  const auto idle = asio::make_work_guard(loop);
  loop.run();
}

}  // namespace

struct DataThreads::Worker {
  EventLoop loop;
  std::thread thread;
};

DataThreads::DataThreads() : workers_(std::max<std::size_t>(usable_cores(), 1)) {}

DataThreads::~DataThreads() {
  stop();
  abandon_work();
}

Executor DataThreads::next() {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Worker>& worker = workers_[taken_++ % workers_.size()];
  if (!worker) {
    worker = std::make_unique<Worker>();
    if (!is_stopped_) worker->thread = std::thread(run_data_loop, std::ref(worker->loop));
  }
  return worker->loop.get_executor();
}

void DataThreads::stop() {
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    for (const std::unique_ptr<Worker>& worker : workers_) {
      if (!worker || !worker->thread.joinable()) continue;
      worker->loop.stop();
      threads.push_back(std::move(worker->thread));
    }
  }
  for (std::thread& thread : threads) thread.join();
}

void DataThreads::abandon_work() {
  for (const std::unique_ptr<Worker>& worker : workers_) {
    if (worker) worker->loop.abandon_work();
  }
}

}  // namespace airlock
