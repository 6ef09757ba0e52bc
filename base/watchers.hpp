#pragma once

#include <map>
#include <string>

#include "base/async.hpp"

namespace airlock {

/// Tells coroutines that something with a given id has changed. For the I/O thread only.
class Watchers {
 public:
  /// A subscription to one id. Make it before reading the state, so that no change is missed.
  class Watch {
   public:
    Watch(Watchers& watchers, const std::string& id)
        : watchers_(watchers),
          entry_(watchers.watches_.emplace(id, this)),
          changed_(watchers.executor_) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { watchers_.watches_.erase(entry_); }

    /// Returns once there has been a change since the last call.
    Task<void> next_change() {
      return changed_.until([this] { return std::exchange(pending_, false); });
    }

   private:
    friend Watchers;
    Watchers& watchers_;
    std::multimap<std::string, Watch*>::iterator entry_;
    Condition changed_;
    bool pending_ = false;
  };

  explicit Watchers(Executor executor) : executor_(std::move(executor)) {}

  void notify(const std::string& id) {
    for (auto [entry, end] = watches_.equal_range(id); entry != end; ++entry) {
      entry->second->pending_ = true;
      entry->second->changed_.notify();
    }
  }

 private:
  Executor executor_;
  std::multimap<std::string, Watch*> watches_;
};

}  // namespace airlock
