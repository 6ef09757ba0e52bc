#pragma once

#include "actors/runners/sandbox_machine.hpp"

namespace airlock {

/// Copies a sandbox that has a VM, for an upload from which it can go on if this host is lost. The
/// copy is no step and no event: nothing but the upload knows of it.
class RecoveryPoints {
 public:
  /// `sandbox` is the runner's state. Only run() and has_changed() use it and the rest, so a caller
  /// of take() may outlast the runner.
  RecoveryPoints(const Services& services, const Sandbox& sandbox, SandboxMachine& machine,
                 const SandboxNetwork& network);

  /// Serves take() while the sandbox is running or paused. Throws if the VM dies, or if the phase
  /// has changed during a copy.
  Task<void> run();
  /// While it is true, only what cannot wait may interrupt run(): the guest may be frozen.
  [[nodiscard]] bool is_copying() const { return is_copying_; }

  /// Makes the new folder `image`, and returns the state that it shows. Throws in_transition() if
  /// the sandbox is in one. It must not be cancelled.
  Task<Sandbox> take(Path image);
  /// Whether the guest has been given work, used the network or written to its disk since the last
  /// copy. A command that runs counts as work.
  [[nodiscard]] Task<bool> has_changed() const;

 private:
  /// Counts what the host can see of a guest's activity.
  struct Signs {
    std::uint64_t step = 0;
    std::weak_ptr<Guest> link;
    std::uint64_t work = 0;
    std::uint64_t traffic = 0;
    std::filesystem::file_time_type disk_written_at;
  };

  struct Request {
    Path image;
    std::optional<Sandbox> copied;
    std::optional<Error> error;
  };

  [[nodiscard]] Signs signs() const;
  Task<void> copy(Request& request);

  const Services& services_;
  const Sandbox& sandbox_;
  SandboxMachine& machine_;
  const SandboxNetwork& network_;
  std::optional<Signs> at_last_copy_;
  std::shared_ptr<Request> request_;
  bool is_served_ = false;
  bool is_copying_ = false;
  Condition changed_;
};

}  // namespace airlock
