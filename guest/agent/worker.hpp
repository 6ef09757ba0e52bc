#pragma once

#include <deque>
#include <functional>

#include "guest/agent/event_loop.hpp"

namespace airlock::guest {

/// A thread for system calls that may wait long. Unlike a helper process, it cannot be killed and
/// needs no free pid. Lives as long as the agent.
class Worker {
 public:
  explicit Worker(EventLoop& loop);

  /// Jobs run in order. `work` returns an errno value or 0, which `done` gets on the loop's thread
  /// before the next job starts. `work` may not allocate or throw: a tool is a fork of the agent,
  /// and would inherit the allocator's lock.
  void post(std::function<int()> work, std::function<void(int)> done);

 private:
  struct Job {
    std::function<int()> work;
    std::function<void(int)> done;
  };

  void start_first();
  void finish_first();

  Pipe orders_ = open_pipe();
  Pipe outcomes_ = open_pipe();
  Watch watch_;
  std::deque<Job> jobs_;
  bool is_working_ = false;
};

}  // namespace airlock::guest
