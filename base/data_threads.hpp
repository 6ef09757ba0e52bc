#pragma once

#include "base/async.hpp"

namespace airlock {

/// The threads that carry bulk bytes, so that the control thread does not. Each runs an event loop
/// of its own, and what lives on one needs no lock. Any thread may call next().
class DataThreads {
 public:
  DataThreads();
  DataThreads(const DataThreads&) = delete;
  DataThreads& operator=(const DataThreads&) = delete;
  ~DataThreads();

  /// Takes the threads in turn. Each starts when it is first taken, up to one for each core.
  [[nodiscard]] Executor next();
  /// Stops and joins the threads. Nothing runs on their executors afterwards.
  void stop();
  /// Unwinds the coroutines that stop() has left.
  void abandon_work();

 private:
  struct Worker;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::size_t taken_ = 0;
  bool is_stopped_ = false;
};

}  // namespace airlock
