#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"

namespace airlock::firecracker {

/// The two temporary files that Firecracker writes a snapshot into. Calls wait for the disk.
class Drafts {
 public:
  /// Drafts for a diff snapshot in the jail's small tmpfs, since Firecracker syncs them while the
  /// guest is paused. Returns nullopt if the process has no such tmpfs.
  static std::optional<Drafts> in_memory(const Path& folder, int pid);
  static Drafts on_disk(const Path& folder, bool may_be_diff = false);

  /// Throws `capacity_unavailable` rather than let Firecracker fill the disk under other guests.
  void prepare();
  [[nodiscard]] FirecrackerRequest request() const;
  [[nodiscard]] MachineDump open() const;
  void remove() const;

 private:
  Drafts(Path folder, Path for_server, Path for_firecracker, bool is_diff)
      : folder_(std::move(folder)),
        for_server_(std::move(for_server)),
        for_firecracker_(std::move(for_firecracker)),
        is_diff_(is_diff) {}

  Path folder_;
  Path for_server_;
  Path for_firecracker_;
  bool is_diff_;
};

/// Returns the pages that the balloon has freed. They are zeroes now, but are in no diff.
storage::PageRanges freed_pages(const Path& folder, int pid);

}  // namespace airlock::firecracker
