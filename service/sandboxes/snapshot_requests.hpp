#pragma once

#include "base/clock.hpp"
#include "events/ids.hpp"
#include "projections/paging.hpp"
#include "service/caller.hpp"

namespace airlock {

struct Services;

/// Reading and deleting snapshots, also those of deleted sandboxes. Refusals are thrown.
class SnapshotRequests {
 public:
  explicit SnapshotRequests(const Services& services) : services_(services) {}

  /// Of those on this node. With a `sandbox`, only its snapshots count.
  Task<Snapshot> get(Caller caller, std::optional<std::string> sandbox, std::string id) const;
  /// On whichever node it is.
  Task<Snapshot> find(Caller caller, std::string id) const;
  /// Newest first.
  Task<Page<Snapshot>> list(Caller caller, std::optional<std::string> sandbox,
                            PageRequest page) const;
  /// Those that have been given the name, newest first.
  Task<Page<Snapshot>> named(Caller caller, std::string name, PageRequest page) const;

  /// The variables of its sandbox, if it was taken with them. The caller's right is not checked.
  Task<Environment> kept_environment(std::string id) const;

  Task<void> remove(Caller caller, std::string sandbox, std::string id) const;
  /// From whichever node it is on.
  Task<void> remove(Caller caller, Snapshot found) const;

 private:
  const Services& services_;
};

}  // namespace airlock
