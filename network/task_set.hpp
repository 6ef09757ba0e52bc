#pragma once

#include "base/async.hpp"

namespace airlock::net {

/// Background tasks that can be cancelled one by one, or all at once. What they throw is dropped,
/// since it concerns only the guest, which sees its connection fail.
class TaskSet {
 public:
  /// Cancels the task, unless it has ended.
  using Canceller = std::function<void()>;

  explicit TaskSet(const Executor& executor) : executor_(executor), changed_(executor) {}

  /// Each task keeps `owner` alive. That matters when a server stops, and unwinds them in any
  /// order.
  void set_owner(std::weak_ptr<void> owner) { owner_ = std::move(owner); }
  /// The task begins after this has returned.
  Canceller start(Task<void> task);
  /// Cancels all, and waits for their end.
  Task<void> stop();

 private:
  struct Entry {
    void cancel();

    asio::cancellation_signal interrupt;
    bool is_cancelled = false;
  };

  Task<void> run(std::shared_ptr<void> owner, std::shared_ptr<Entry> entry, Task<void> task);

  Executor executor_;
  std::weak_ptr<void> owner_;
  Condition changed_;
  std::set<std::shared_ptr<Entry>> entries_;
};

}  // namespace airlock::net
