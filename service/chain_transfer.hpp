#pragma once

#include "actors/runners/services.hpp"
#include "service/log_access.hpp"

namespace airlock {

class Runners;

/// Gives whole sandboxes up and takes them in, for a cluster. For the I/O thread only.
class ChainTransfer {
 public:
  ChainTransfer(const Services& services, EventLog& log, LogAccess access, Runners& runners)
      : services_(services), log_(log), access_(std::move(access)), runners_(runners) {}

  /// Every sandbox that the log has, the deleted ones too.
  Task<std::vector<std::string>> sandboxes() const;
  /// The length of its chain. Zero if it is not here.
  Task<std::uint64_t> links_of(std::string id) const;

  /// Suspends the sandbox if it has a VM, and has the log refuse its events from then on.
  /// If it throws, call reopen().
  Task<void> close(std::string id);
  /// Wakes it too, if it ran.
  Task<void> reopen(std::string id);

  /// Removes the chain, and then all files. The sandbox must be closed, or not yet recovered.
  Task<void> remove(std::string id);
  /// Of a sandbox that is not in the log.
  Task<void> remove_files(std::string id, std::vector<std::string> snapshots) const;

  /// Stores the chain of a sandbox whose files are in place. Then call reopen().
  Task<void> take_in(std::string id, std::vector<Record> records, Events more);

  /// Whether every node can read a chain whose typed text lies apart.
  void allow_text_apart(bool is_allowed) { log_.allow_text_apart(is_allowed); }

 private:
  Task<bool> close_if_at_rest(std::string id);

  const Services& services_;
  EventLog& log_;
  LogAccess access_;
  Runners& runners_;
};

}  // namespace airlock
