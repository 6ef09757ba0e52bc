#pragma once

#include "storage/image_record.hpp"

namespace airlock {

/// Checks an image of whole files, as version 2 of the record has them, and moves its memory into
/// the store. It waits for the disk, and throws `failed_precondition` if the image is damaged.
storage::ImageRecord import_whole_image(const Path& folder);

}  // namespace airlock
