#pragma once

#include "actors/runners/services.hpp"
#include "service/log_access.hpp"

namespace airlock {

/// Removes output and history once they are older than the settings say to keep them.
class Retention {
 public:
  Retention(const Services& services, LogAccess log) : services_(services), log_(std::move(log)) {}

  /// Starts the background passes. Removals that a crash interrupted are finished in any case.
  Task<void> start();

  /// Removes the output of these sessions, which have ended, whatever its age.
  Task<void> expire_now(std::vector<std::string> sessions, Cause cause);
  Task<void> expire_record(std::string sandbox, Cause cause);

 private:
  Task<void> run();
  Task<void> pass();
  Task<void> rest();

  Task<void> expire_output(Duration keep);
  /// The caller holds LogAccess::maintenance.
  Task<void> expire_sessions(std::vector<std::string> sessions, Cause cause);
  Task<void> record_expiry(std::span<const std::string> sessions, const Cause& cause);
  void remove_expired_output() const;

  Task<void> expire_history(Duration keep);
  Task<void> remove_unless_needed(std::string sandbox);
  Task<void> finish_removal(std::string sandbox, bool has_events);

  void note_due(Instant at, Duration keep = {});

  const Services& services_;
  LogAccess log_;
  // What the last pass saw.
  std::uint64_t position_ = 0;
  Instant next_due_;
  std::int64_t chains_needed_ = 0;
};

}  // namespace airlock
