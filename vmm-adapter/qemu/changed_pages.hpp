#pragma once

#include "storage/flat_file.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/process_memory.hpp"

/// Finds the changed pages of a QEMU guest. QEMU maps the flat memory privately, so only its
/// private copies of pages can differ from that file. From Linux 6.7 on, write protection also
/// tells which were written since the last copy(). Calls wait for the disk.
namespace airlock {

class ChangedPages {
 public:
  /// Returns nullopt if the process does not map the memory file privately, or is not accessible.
  static std::optional<ChangedPages> of(const Process& vmm, const Path& folder);

  /// See VmmProcess::dump(). The guest must be paused.
  storage::Changes copy(const storage::PageTable& stored, bool is_last);

 private:
  ChangedPages(const Process& vmm, Path folder, RamMapping ram);

  void protect(const storage::PageRanges& pages);

  int pid_;
  Path folder_;
  RamMapping ram_;
  File address_space_;
  Descriptor userfaultfd_;  ///< A copy of QEMU's, if it has one.
  /// Which pages were private at the last copy(). A page that the guest frees reverts to the file.
  std::vector<bool> was_own_;
};

/// Writes `pages` of `memory` into an in-memory file, for QEMU's jail::changes_descriptor.
File make_overlay(const Path& folder, const storage::PageTable& memory,
                  const storage::PageRanges& pages);

}  // namespace airlock
