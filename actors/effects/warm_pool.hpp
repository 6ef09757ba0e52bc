#pragma once

#include <deque>

#include "actors/services.hpp"

namespace airlock {

/// Gets the default template ready, and keeps a few paused VMs of it in advance. They hold nothing
/// of any client's, so they are not in the log, and a new server discards those that it finds.
class WarmPool {
 public:
  explicit WarmPool(const Services& services)
      : services_(services), changed_(services.runtime.io) {}

  /// Runs for as long as the server does.
  Task<void> maintain();

  /// Moves a VM that was restored from `image` to `folder`. Null if there is none.
  Task<std::shared_ptr<Machine>> take(Path image, Path folder);

  /// Holds back refilling for as long as it is kept, so that a create has the host to itself.
  [[nodiscard]] std::shared_ptr<void> give_way();

  /// Removes the pool's VMs, and makes no more.
  Task<void> drain();

  /// Why a create cannot succeed yet, if it cannot.
  [[nodiscard]] const std::optional<std::string>& obstacle() const { return obstacle_; }

 private:
  Task<void> fill();
  Task<void> warm_up(Path folder, std::string user);
  Task<void> remove_all();

  const Services& services_;
  Condition changed_;
  asio::cancellation_signal interrupt_;
  std::optional<std::string> obstacle_ = "preparing the default template";
  Path image_;
  std::deque<Path> ready_;
  int creates_in_progress_ = 0;
  bool draining_ = false;
  bool maintaining_ = false;
};

}  // namespace airlock
