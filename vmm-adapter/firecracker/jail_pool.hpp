#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "vmm-adapter/firecracker/firecracker_process.hpp"

namespace airlock {

/// Held while a guest is starting, so that JailPool defers its refills.
struct PendingStart {};

/// A pool of spare jails, each with an idle Firecracker, so that a create, wake or fork starts no
/// program. A background thread refills the pool, and the reaper kills the spares when the server
/// ends. Any thread may make the calls.
class JailPool {
 public:
  /// Keeps `size` spares in folders below `folder`.
  JailPool(std::shared_ptr<const Jail> jail, FirecrackerInstall install, Path folder, int size);

  [[nodiscard]] std::shared_ptr<PendingStart> note_start();

  /// Hands a spare's process over to a machine's folder, binding the files that are there now.
  /// Returns nullopt if no spare is ready or usable there. Blocks, but never waits for a refill.
  std::optional<FirecrackerProcess> claim(const Path& folder, MachineLifetime lifetime);

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Spare {
    Path folder;
    FirecrackerProcess firecracker;
  };

  std::optional<Spare> take();
  void refill(const std::stop_token& stop);
  void add_spare();
  void discard(const Path& spare) const;
  void back_off(const Error& error);
  /// Hold `mutex_` to call these two.
  [[nodiscard]] bool is_low() const { return 2 * spares_.size() < size_; }
  bool is_quiet();

  std::shared_ptr<const Jail> jail_;
  FirecrackerInstall install_;
  Path folder_;
  std::size_t size_;
  std::uint64_t spares_started_ = 0;  ///< Used only by the refill thread.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Spare> spares_;
  std::weak_ptr<PendingStart> pending_;  ///< All starts that overlap share one.
  Time last_start_;
  Time quiet_from_;
  std::optional<Time> backoff_until_;  ///< Set by a failure; cleared by a later claim.
  std::jthread thread_;
};

/// Clears away the spares of servers whose reapers could not, as after a power cut. It blocks.
void clear_spare_jails(const Jail& jail, const Path& jails_folder);

}  // namespace airlock
