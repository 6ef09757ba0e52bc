#pragma once

#include "vmm-adapter/process.hpp"

/// A restored QEMU maps its folder's memory file privately, so a save need only write the pages
/// that differ from that file. Calls wait for the disk.
namespace airlock {

class ChangedPages {
 public:
  /// Empty if the process does not map the folder's memory file so, or may not be looked into.
  static std::optional<ChangedPages> of(const Process& vmm, const Path& folder);

  /// The guest must be paused. The file is not synced.
  void write_to(const Path& path) const;

 private:
  ChangedPages(File base, File page_map, File address_space, std::uint64_t address)
      : base_(std::move(base)),
        page_map_(std::move(page_map)),
        address_space_(std::move(address_space)),
        address_(address) {}

  File base_;
  File page_map_;
  File address_space_;
  std::uint64_t address_;
};

/// Whether the folder's changes are so many that clones should share them, and not each copy them.
bool has_many_changes(const Path& folder);

/// For jail::changes_descriptor.
File open_changes(const Path& folder);

/// Replaces the folder's memory file and changes with one new memory file, which is not synced.
void merge_changes(const Path& folder);

}  // namespace airlock
