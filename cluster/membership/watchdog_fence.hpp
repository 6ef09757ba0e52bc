#pragma once

#include "base/clock.hpp"
#include "cluster/membership/fence.hpp"
#include "events/log/data_directory.hpp"

namespace airlock::cluster {

/// The server's end of the watchdog. It takes over the one that an earlier server has left, and
/// starts one when there is none. The server must hold the data directory's claim.
class WatchdogFence final : public Fence {
 public:
  WatchdogFence(const Runtime& runtime, DataDirectory data);

  [[nodiscard]] Duration now() const override;
  Task<void> allow_until(Duration deadline) override;
  Task<void> lift() override;

 private:
  /// Gives the watchdog the newest deadline.
  Task<void> instruct();
  /// False if there is no watchdog, or if it ends before it answers.
  Task<bool> tell_watchdog(Duration deadline);
  Task<void> start_watchdog(Duration deadline);
  Task<void> replace_killed_watchdogs();

  Runtime runtime_;
  DataDirectory data_;
  Path socket_;
  Semaphore locks_;
  Duration deadline_{0};
  bool is_supervising_ = false;
};

}  // namespace airlock::cluster
