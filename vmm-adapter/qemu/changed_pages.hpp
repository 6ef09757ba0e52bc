#pragma once

#include "storage/flat_file.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/process_memory.hpp"

/// QEMU maps its folder's flat memory privately, so only its own copies of pages can differ from
/// that file. From Linux 6.7 on, write protection also tells which of those have been written
/// since the last look. Calls wait for the disk.
namespace airlock {

class ChangedPages {
 public:
  /// Empty if the process does not map the folder's memory file so, or may not be looked into.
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
  Descriptor protector_;  ///< The process's userfaultfd, if it has one.
  /// At the last look. A page that the guest frees goes back to what the file has.
  std::vector<bool> was_own_;
};

/// For jail::changes_descriptor: those pages of the memory, in a file that takes no disk.
File make_overlay(const Path& folder, const storage::PageTable& memory,
                  const storage::PageRanges& pages);

}  // namespace airlock
