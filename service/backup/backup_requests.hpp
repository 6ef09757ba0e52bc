#pragma once

#include "service/log_access.hpp"
#include "service/request_context.hpp"

namespace airlock {

struct StagedBackup {
  std::uint64_t position = 0;
  std::uint64_t sandboxes = 0;
  std::uint64_t without_memory = 0;  ///< Sandboxes that had a VM, or were changing state.
};
BOOST_DESCRIBE_STRUCT(StagedBackup, (), (position, sandboxes, without_memory))

/// The server's part of a backup. Refusals are thrown.
class BackupRequests {
 public:
  BackupRequests(const RequestContext& context, LogAccess log)
      : context_(context), log_(std::move(log)) {}

  /// Fills the StagingArea of that name. Sandboxes carry on meanwhile, except that each VM stands
  /// still while its disk is copied.
  Task<StagedBackup> stage(std::string area);

  /// Cleans up a backup that a crash interrupted. Await it before any sandbox is recovered.
  Task<void> recover();

 private:
  Task<void> await_end_of_start(Sandbox at_cut) const;
  Task<void> flush_guest(std::string sandbox) const;
  void watch_staging_areas();
  Task<void> remove_staging_areas_once_abandoned();

  RequestContext context_;
  LogAccess log_;
  bool watching_ = false;
};

}  // namespace airlock
