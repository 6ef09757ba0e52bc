#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "vmm-adapter/firecracker/firecracker_process.hpp"

namespace airlock {

/// Held while someone waits for a guest to start, so that refills keep out of its way.
struct PendingStart {};

/// Spare jails, each with a Firecracker that listens and has no guest yet, so that a create, wake
/// or fork starts no program. A thread of its own refills it, and sleeps while it is full.
/// The jail's reaper ends the spares with the server. Any thread may make the calls.
class JailPool {
 public:
  /// Keeps `size` spares in folders below `folder`.
  JailPool(std::shared_ptr<const Jail> jail, FirecrackerInstall install, Path folder, int size);

  [[nodiscard]] std::shared_ptr<PendingStart> note_start();

  /// Makes a spare the process of a machine's folder, whose files it binds as they are now.
  /// Empty if there is none for that folder. It blocks, but never for a refill.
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
  void rest_after(const Error& error);
  /// These two need the lock.
  [[nodiscard]] bool is_low() const { return 2 * spares_.size() < size_; }
  bool is_quiet();

  std::shared_ptr<const Jail> jail_;
  FirecrackerInstall install_;
  Path folder_;
  std::size_t size_;
  std::uint64_t spares_started_ = 0;  ///< For the thread alone.

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Spare> spares_;
  std::weak_ptr<PendingStart> pending_;  ///< All starts that overlap share one.
  Time last_start_;
  Time quiet_from_;
  std::optional<Time> rests_until_;  ///< After a failure. Only a claim ends the rest.
  std::jthread thread_;
};

/// Clears away the spares of servers whose reapers could not, as after a power cut. It blocks.
void clear_spare_jails(const Jail& jail, const Path& jails_folder);

}  // namespace airlock
