#include "network/task_set.hpp"

#include <boost/asio/post.hpp>

namespace airlock::net {

void TaskSet::Entry::cancel() {
  if (!std::exchange(is_cancelled, true)) interrupt.emit(asio::cancellation_type::terminal);
}

TaskSet::Canceller TaskSet::start(Task<void> task) {
  const auto entry = std::make_shared<Entry>();
  entries_.insert(entry);
  spawn(executor_, run(owner_.lock(), entry, std::move(task)));
  return [weak = std::weak_ptr(entry)] {
    if (const auto running = weak.lock()) running->cancel();
  };
}

Task<void> TaskSet::run([[maybe_unused]] std::shared_ptr<void> owner, std::shared_ptr<Entry> entry,
                        Task<void> task) {
  // The pause must be inside: co_spawn ends the process if a task cancels itself before its first.
  const auto begin_later = [&]() -> Task<void> {
    co_await asio::post(executor_, asio::use_awaitable);
    co_await std::move(task);
  };
  if (!entry->is_cancelled) co_await error_from(interruptible(entry->interrupt, begin_later()));
  entries_.erase(entry);
  if (entries_.empty()) changed_.notify();
}

Task<void> TaskSet::stop() {
  while (!entries_.empty()) {
    for (const std::shared_ptr<Entry>& entry : std::set(entries_)) entry->cancel();
    if (!entries_.empty()) co_await changed_.wait();
  }
}

}  // namespace airlock::net
