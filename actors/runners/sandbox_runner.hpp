#pragma once

#include "actors/runners/activity_watch.hpp"
#include "actors/runners/guest_trust.hpp"
#include "actors/runners/record_collector.hpp"
#include "actors/runners/recovery_points.hpp"
#include "actors/runners/step_taker.hpp"

namespace airlock {

/// What all sandboxes on the host share.
struct SharedHost {
  WarmPool& pool;
  Capacity& capacity;
  Dialer& dialer;
};

/// Carries out whatever effect one sandbox's committed state calls for, and reports the outcome to
/// its actor. It starts from the state and from what exists on the host, so it is also recovery.
class SandboxRunner {
 public:
  SandboxRunner(const Services& services, SharedHost host, Sandbox sandbox, ActorHold hold);

  static bool has_work(const Sandbox& sandbox);

  /// Returns once the sandbox has no work left.
  Task<void> run();

  /// A change of phase cancels the effect in progress.
  void observe(const Sandbox& sandbox, ActorHold hold);

  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }
  /// Null unless commands can run now. Watchers of the sandbox hear of each new link.
  [[nodiscard]] std::shared_ptr<Guest> guest() const;
  /// Null unless the gateway intercepts.
  [[nodiscard]] std::shared_ptr<GuestTrust> trust();
  [[nodiscard]] std::optional<Traffic> traffic() const { return network_.traffic(); }
  void note_secrets_of(const std::string& tenant) { network_.note_secrets_of(tenant); }
  void open_network_to(std::vector<Destination> registries) {
    network_.open_to(std::move(registries));
  }
  [[nodiscard]] UsageHistory& usage_history() { return machine_.usage_history(); }
  [[nodiscard]] std::shared_ptr<UsageMeter> meter() const { return machine_.meter(); }
  [[nodiscard]] std::shared_ptr<RecoveryPoints> recovery_points() const { return points_; }
  /// Stores what the guest has for the record, if it runs. The runner need not outlive the task.
  [[nodiscard]] Task<void> catch_up_record() const;

 private:
  // Effects get their own copy of the state, since a commit can change the runner's at any wait.
  Task<void> serve_phase(Sandbox sandbox);
  Task<void> carry_out(const Sandbox& sandbox, ReportDone& done);
  Task<void> while_it_has_a_vm(const Sandbox& sandbox);
  void report_isolation(const Sandbox& sandbox, ReportDone& done) const;
  Task<SandboxCommand> recover_from(const Sandbox& sandbox, Error error);

  Task<void> create(const Sandbox& sandbox, ReportDone& done);
  Task<void> boot(const Sandbox& sandbox, ReportDone& done);
  Task<void> claim_processes(const Sandbox& sandbox, ReportDone& done);
  Task<void> stop(const Sandbox& sandbox);
  Task<StoredBytes> capture(const Sandbox& sandbox, CapturePurpose purpose);
  Task<void> checkpoint(const Sandbox& sandbox, ReportDone& done);
  Task<void> keep_present(const Sandbox& sandbox, ReportDone& done);
  Task<void> fork(const Sandbox& sandbox, ReportDone& done);
  Task<void> prepare_fork_image(const Sandbox& sandbox);
  /// Whether the rollback or the stop may have touched the VM or its folder, and so has no way
  /// back.
  Task<bool> is_committed(const Sandbox& sandbox);
  Task<void> roll_back(const Sandbox& sandbox);
  Task<void> remove(const Sandbox& sandbox);

  const Services& services_;
  Sandbox sandbox_;
  ActorHold hold_;
  SandboxNetwork network_;
  SandboxMachine machine_;
  ActivityWatch activity_;
  StepTaker steps_;
  std::shared_ptr<RecoveryPoints> points_;
  std::shared_ptr<RecordCollector> record_;  ///< A reader can outlast the runner.
  std::shared_ptr<GuestTrust> trust_;
  Path start_image_;
  Path scratch_;  ///< For an image that is being made from the VM, or is to replace it.
  std::optional<std::string> unreported_snapshot_;  ///< Kept as a delete can overtake its report.
  asio::cancellation_signal interrupt_;
  bool is_interrupt_due_ = false;
};

}  // namespace airlock
