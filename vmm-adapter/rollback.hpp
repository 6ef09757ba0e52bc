#pragma once

#include "base/clock.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

/// Returns a folder to the image in `draft`, and rewrites only the pages of its disk that differ.
///
/// It finds those by comparing every page that is not a reflink of the stored one. What the guest
/// says about its writes would be quicker, but the guest could then keep a write across the
/// rollback.
class FolderRollback final : public Rollback {
 public:
  /// Prepares the rollback: does all that can fail for damage or lack of room. Waits for the disk.
  FolderRollback(Runtime runtime, Path draft, Path folder);

  Task<void> apply() override;

 private:
  void prepare_disk();
  void patch_in_place();

  Runtime runtime_;
  Path draft_;
  Path folder_;
  storage::PageTable disk_;
  /// The pages that apply() rewrites in the folder's disk. Unset if the draft has its own disk.
  std::optional<storage::PageRanges> differing_;
  std::optional<storage::ChangeTime> compared_at_;
};

}  // namespace airlock
