#pragma once

#include "vmm-adapter/driver.hpp"

/// Turns what has been copied of a guest into stored images. Calls wait for the disk.
namespace airlock {

/// What an image is made of.
struct CaptureDraft {
  storage::ImageRecord record;      ///< The one before it, but with the new report on the disk.
  std::optional<MachineDump> dump;  ///< Empty if the folder has an image, which has it all.
  std::optional<storage::Changes> disk;  ///< Empty if the flat disk is not to be stored.
};

/// Copies where the folder's flat disk differs from the stored one. Its guest must stand still.
storage::Changes copy_disk_changes(const Path& folder, const storage::ImageRecord& record,
                                   CapturePurpose purpose);

/// For a disk that nothing can write to until it has been stored. It copies nothing.
storage::Changes resting_disk_changes(const Path& folder, const storage::ImageRecord& record);

/// Gives the folder its image.
void store_image(const Path& folder, CaptureDraft& draft, BootPurpose purpose);

/// Makes the new folder `image`, and lets the folder's next image build on that one.
StoredBytes store_capture(const Path& folder, CaptureDraft& draft, const Path& image,
                          CapturePurpose purpose);

}  // namespace airlock
