#include "guest/agent/worker.hpp"

#include <unistd.h>

#include <cerrno>
#include <thread>

namespace airlock::guest {
namespace {

struct WorkOrder {
  const std::function<int()>* work = nullptr;
};

void work_on_order(int orders, int outcomes) {
  WorkOrder order;
  while (TEMP_FAILURE_RETRY(read(orders, &order, sizeof order)) == sizeof order) {
    const int error = (*order.work)();
    if (write(outcomes, &error, sizeof error) < 0) return;
  }
}

}  // namespace

Worker::Worker(EventLoop& loop)
    : watch_(loop, outcomes_.reader, EPOLLIN, [this] { finish_first(); }) {
  std::thread(work_on_order, orders_.reader.number(), outcomes_.writer.number()).detach();
}

void Worker::post(std::function<int()> work, std::function<void(int)> done) {
  jobs_.push_back({std::move(work), std::move(done)});
  start_first();
}

void Worker::start_first() {
  if (is_working_ || jobs_.empty()) return;
  const WorkOrder order{&jobs_.front().work};
  check(write(orders_.writer.number(), &order, sizeof order), "start a job");
  is_working_ = true;
}

void Worker::finish_first() {
  int error = 0;
  check(read(outcomes_.reader.number(), &error, sizeof error), "learn the outcome of a job");
  try {
    jobs_.front().done(error);
  } catch (const std::exception& failure) {
    report(failure.what());
  }
  jobs_.pop_front();
  is_working_ = false;
  start_first();
}

}  // namespace airlock::guest
