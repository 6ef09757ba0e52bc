#pragma once

#include "base/clock.hpp"

namespace airlock {

/// Owns the threads behind a Runtime. The thread that calls run() becomes the I/O thread.
class Threads {
 public:
  Threads();
  ~Threads();

  [[nodiscard]] Runtime runtime();
  [[nodiscard]] Executor log_executor();

  /// Runs the I/O thread until `task` ends, and throws what it throws.
  void run(Task<void> task);

  /// Lets blocking work finish, and then unwinds every coroutine that is left.
  void shut_down();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace airlock
