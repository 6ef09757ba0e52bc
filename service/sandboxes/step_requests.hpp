#pragma once

#include "service/request_context.hpp"

namespace airlock {

struct StepReport {
  Step step;
  bool is_current = false;
  std::map<std::string, Session> commands;  ///< Of its causes, by id.
};

/// Reading, pinning and deleting steps, also the pinned ones of deleted sandboxes. A rewind and a
/// fork are operations: see SandboxRequests. Refusals are thrown.
class StepRequests {
 public:
  explicit StepRequests(const RequestContext& context) : context_(context) {}

  /// Oldest first. Like the three below, it first waits for the steps that are being taken.
  Task<Page<StepReport>> list(Caller caller, std::string sandbox, PageRequest page) const;
  Task<StepReport> get(Caller caller, std::string sandbox, std::uint64_t number) const;
  Task<StepReport> pin(Caller caller, std::string sandbox, StepPinned pin) const;
  Task<void> remove(Caller caller, std::string sandbox, std::uint64_t number) const;

  /// Call it before the client learns that the cell has ended. The caller's right is not checked.
  Task<void> end_code_cell(Cause cause, std::string sandbox) const;

 private:
  /// Waits for the disk.
  [[nodiscard]] StepReport report_on(const Sandbox& sandbox, std::uint64_t number) const;

  const RequestContext& context_;
};

}  // namespace airlock
