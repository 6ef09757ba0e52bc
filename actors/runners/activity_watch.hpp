#pragma once

#include "actors/runners/sandbox_machine.hpp"

namespace airlock {

/// Whether a command runs in the sandbox. A terminal does not count: its shell may have been left
/// open, with nothing to do. Nor does a daemon that only holds the output of a command that has
/// ended.
Task<bool> has_command(const Services& services, std::string sandbox);

/// Applies the idle stages that spare a busy guest, while its sandbox runs. A guest is busy while
/// it has a command, or uses a tenth of a CPU. IdleTimers applies all other stages.
class ActivityWatch {
 public:
  /// `sandbox` is the latest state. Both it and `machine` outlive this.
  ActivityWatch(const Services& services, const Sandbox& sandbox, const SandboxMachine& machine)
      : services_(services),
        sandbox_(sandbox),
        machine_(machine),
        updated_(services.runtime.io),
        looked_at_(services.runtime.clock.now()) {}

  /// Goes on until it is cancelled.
  Task<void> run();
  /// Call it when the idle policy's stages have changed.
  void note_update() { updated_.notify(); }

 private:
  [[nodiscard]] Instant next_look() const;
  Task<void> look();
  Task<bool> uses_cpu();
  /// Empty if the guest does not answer.
  Task<std::optional<UsageSample>> sample() const;

  const Services& services_;
  const Sandbox& sandbox_;
  const SandboxMachine& machine_;
  Condition updated_;
  Instant looked_at_;
  Instant busy_at_;
  bool was_busy_ = false;
  std::optional<UsageSample> last_sample_;
};

}  // namespace airlock
