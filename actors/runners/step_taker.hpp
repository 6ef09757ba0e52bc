#pragma once

#include "actors/runners/sandbox_machine.hpp"
#include "guest/protocol/steps.hpp"

namespace airlock {

/// Takes the steps that fall due while a sandbox runs, and thins them to their budget.
class StepTaker {
 public:
  /// `sandbox` is the runner's state. Call note_update() whenever that changes.
  StepTaker(const Services& services, const Sandbox& sandbox, SandboxMachine& machine);

  void note_update() { updated_.notify(); }

  /// Whether new work must wait, since the guest is yet to be copied for a step.
  [[nodiscard]] bool holds_work_back() const;

  /// Runs until it is cancelled. Throws only if the VM dies.
  Task<void> run();
  /// Runs for as long as `task` does, and then finishes the step in hand.
  Task<void> run_beside(Task<void> task);

  /// Stores the sandbox as it is, in any phase, as the image `snapshot`. Returns nothing, and
  /// stores nothing, if the current step is as good.
  Task<std::optional<StoredBytes>> keep_present(Sandbox sandbox, std::string snapshot);

 private:
  Task<void> serve(const bool& is_done);
  Task<void> rest();
  Task<void> take_due_step();
  Task<void> store_due_step(ReportStep& report);
  Task<void> send(ReportStep report, bool& may_be_recorded);
  Task<void> file_draft(std::string snapshot, StoredBytes bytes);
  /// Hold the machine's turn for these two.
  Task<protocol::StepMark> mark(protocol::MarkStep request);
  Task<bool> is_at_current_step();

  Task<void> thin(bool has_added);
  Task<bool> is_over_budget();
  Task<void> drop(Step step, bool is_short_of_disk);
  [[nodiscard]] Path image_of(const Step& step) const;
  [[nodiscard]] Identity identity() const;

  const Services& services_;
  const Sandbox& sandbox_;
  SandboxMachine& machine_;
  Path draft_;
  std::string copied_;  ///< The `snapshot` of the last due step for which the guest was copied.
  Instant interval_began_;
  Condition updated_;
};

}  // namespace airlock
