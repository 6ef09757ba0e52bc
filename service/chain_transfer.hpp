#pragma once

#include "actors/runners/services.hpp"
#include "service/log_access.hpp"

namespace airlock {

class Runners;

/// Moves whole sandboxes into and out of this node's log, for a cluster. For the I/O thread only.
class ChainTransfer {
 public:
  ChainTransfer(const Services& services, EventLog& log, LogAccess access, Runners& runners)
      : services_(services), log_(log), access_(std::move(access)), runners_(runners) {}

  /// Every sandbox that the log has, the deleted ones too.
  Task<std::vector<std::string>> sandboxes() const;
  /// The number of events in the sandbox's chain. Zero if it is not on this node.
  Task<std::uint64_t> links_of(std::string id) const;

  /// Suspends the sandbox if it has a VM, and has the log refuse its events from then on.
  /// If it throws, call reopen().
  Task<void> close(std::string id);
  /// Undoes close(): the log takes the sandbox's events again, and it is woken if it was running.
  Task<void> reopen(std::string id);

  /// Those that are running or paused, or on their way from there, each with its count of phases.
  [[nodiscard]] std::map<std::string, std::uint64_t> sandboxes_with_vm() const;
  /// See RecoveryPoints. A sandbox with no VM has changed, and cannot be copied.
  Task<bool> has_changed_since_copy(std::string id) const;
  Task<Sandbox> copy(std::string id, Path image) const;

  /// Removes the chain, and then all files. The sandbox must be closed, or not yet recovered.
  Task<void> remove(std::string id);
  /// Removes the files of a sandbox that is not in the log, and those of its `snapshots`.
  Task<void> remove_files(std::string id, std::vector<std::string> snapshots) const;

  /// Stores the chain of a sandbox whose files are in place. Then call reopen().
  Task<void> take_in(std::string id, std::vector<Record> records, Events more);

  /// Lets the log store typed text outside the chain. Allow it only if every node can read that.
  void allow_text_apart(bool is_allowed) { log_.allow_text_apart(is_allowed); }

 private:
  Task<bool> close_if_at_rest(std::string id);

  const Services& services_;
  EventLog& log_;
  LogAccess access_;
  Runners& runners_;
};

}  // namespace airlock
