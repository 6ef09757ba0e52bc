#pragma once

#include "base/async.hpp"

namespace airlock {

/// Lets one coroutine at a time work on each key, or as many as the key has places.
class KeyedMutex {
 public:
  using Lock = SharedGuard<KeyedMutex>;

  explicit KeyedMutex(Executor executor) : executor_(std::move(executor)) {}

  Task<Lock> lock(std::string key, int places = 1) {
    auto held = std::make_shared<Held>(queue_of(key, places));
    held->guard = co_await held->queue->acquire();
    co_return Lock(held);
  }

 private:
  struct Held {
    explicit Held(std::shared_ptr<Semaphore> awaited) : queue(std::move(awaited)) {}
    std::shared_ptr<Semaphore> queue;
    std::optional<Semaphore::Guard> guard;
  };

  std::shared_ptr<Semaphore> queue_of(const std::string& key, int places) {
    if (std::shared_ptr<Semaphore> known = queues_[key].lock()) return known;
    std::shared_ptr<Semaphore> queue(new Semaphore(executor_, places),
                                     [this, key](Semaphore* unused) {
                                       queues_.erase(key);
                                       delete unused;
                                     });
    queues_[key] = queue;
    return queue;
  }

  Executor executor_;
  std::map<std::string, std::weak_ptr<Semaphore>> queues_;
};

}  // namespace airlock
