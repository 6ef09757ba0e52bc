#pragma once

#include "storage/image_record.hpp"

namespace airlock {

/// Imports an image of format 2, which keeps memory in whole files, into the page store. Waits for
/// the disk, and throws `failed_precondition` if the image is damaged.
storage::ImageRecord import_whole_image(const Path& folder);

}  // namespace airlock
