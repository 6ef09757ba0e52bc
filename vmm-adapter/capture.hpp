#pragma once

#include "vmm-adapter/driver.hpp"

/// Stores a guest's copied memory and disk as an image in the page store. Calls wait for the disk.
namespace airlock {

/// The parts of an image that have been copied from a guest and are yet to be stored.
struct CaptureDraft {
  storage::ImageRecord record;           ///< The previous record, with the new disk report.
  std::optional<MachineDump> dump;       ///< Unset if the folder already has a memory image.
  std::optional<storage::Changes> disk;  ///< Unset if the disk is not to be stored.
};

/// Copies the pages in which the flat disk differs from the stored one. The guest must be paused.
storage::Changes copy_disk_changes(const Path& folder, const storage::ImageRecord& record,
                                   CapturePurpose purpose);

/// Like copy_disk_changes() with no copy. Nothing may write to the disk until it is stored.
storage::Changes disk_changes_in_place(const Path& folder, const storage::ImageRecord& record);

/// Stores the draft as the folder's own memory image, as for a suspend.
void store_image(const Path& folder, CaptureDraft& draft, BootPurpose purpose);

/// Stores the draft as the new folder `image`, which becomes the base of the folder's next image.
StoredBytes store_capture(const Path& folder, CaptureDraft& draft, const Path& image,
                          CapturePurpose purpose);

}  // namespace airlock
