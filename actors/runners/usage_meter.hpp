#pragma once

#include "actors/runners/services.hpp"

namespace airlock {

/// Adds up what one sandbox's VMs use of the host, from the kernel's counters for their processes.
/// Those outlast the server, so a crash loses nothing while the VM lives.
class UsageMeter {
 public:
  UsageMeter(const Services& services, const Sandbox& sandbox);

  void observe(const Sandbox& sandbox) { recorded_ = sandbox.usage.of_vms; }

  /// Samples a VM, and now and then records the totals, until it is cancelled.
  Task<void> run();
  /// Returns whether there is a VM.
  Task<bool> sample();
  /// Call it just before the VM is ended.
  Task<void> close();

  /// As of the latest sample.
  [[nodiscard]] UsageMeasured measured() const;
  /// What is left to record after close().
  [[nodiscard]] std::optional<UsageMeasured> remainder() const;

 private:
  [[nodiscard]] bool is_worth_sampling() const;
  [[nodiscard]] bool is_worth_recording() const;

  const Services& services_;
  std::string id_;
  UsageMeasured recorded_;
  UsageTotals totals_;
  VmReading reading_;
  Instant first_seen_at_;  ///< Of the latest VM, if this meter has seen it begin.
  bool is_closed_ = false;
  Semaphore sampling_;
};

}  // namespace airlock
