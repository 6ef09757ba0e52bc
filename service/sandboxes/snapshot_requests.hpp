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

  /// Finds a snapshot on this node. If `sandbox` is given, the snapshot must be that sandbox's.
  Task<Snapshot> get(Caller caller, std::optional<std::string> sandbox, std::string id) const;
  /// Finds a snapshot on any node.
  Task<Snapshot> find(Caller caller, std::string id) const;
  /// Newest first.
  Task<Page<Snapshot>> list(Caller caller, std::optional<std::string> sandbox,
                            PageRequest page) const;
  /// The snapshots that have been given `name`, newest first.
  Task<Page<Snapshot>> named(Caller caller, std::string name, PageRequest page) const;

  /// The environment variables saved with the snapshot, if any. The caller's right is not checked.
  Task<Environment> kept_environment(std::string id) const;

  Task<void> remove(Caller caller, std::string sandbox, std::string id) const;
  /// Removes a snapshot that find() has returned, from whichever node it is on.
  Task<void> remove(Caller caller, Snapshot found) const;

 private:
  const Services& services_;
};

}  // namespace airlock
