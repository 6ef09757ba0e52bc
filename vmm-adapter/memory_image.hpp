#pragma once

#include "events/machine.hpp"
#include "events/support/files.hpp"

/// The memory image in a machine's folder. It exists from when its record is written until that is
/// removed, whatever other files a crash has left. Calls wait for the disk.
namespace airlock {

struct ImageRecord {
  int version = 2;
  /// The RAM is in the file `memory`, which clones can map. Otherwise it is part of `state`.
  bool flat = false;
  /// The pages in the file `changes` lie over those in `memory`.
  bool has_changes = false;
  std::uint32_t state_checksum = 0;
  std::uint32_t memory_checksum = 0;
  std::uint32_t changes_checksum = 0;
};
BOOST_DESCRIBE_STRUCT(ImageRecord, (),
                      (version, flat, has_changes, state_checksum, memory_checksum,
                       changes_checksum))

std::string describe_platform(const Platform& platform);
/// Releases of one series, such as 7.2.x, read each other's images.
Platform series_of(Platform platform);

bool has_memory_image(const Path& folder);
/// Throws `failed_precondition` if there is none.
void require_memory_image(const Path& folder);

enum class RamLayout { in_state, flat, flat_with_changes };

/// Syncs the image's files and the disk, removes those of other layouts, and writes the record.
void publish_memory_image(const Path& folder, RamLayout layout);

/// Once it returns, the image cannot come back.
void discard_memory_image(const Path& folder);
/// The same, but leaves the file `memory`, for the next image to build on.
void discard_all_but_base_memory(const Path& folder);

/// Throws `failed_precondition` if the image is missing or cannot be loaded on `platform`.
ImageRecord read_memory_image(const Path& folder, const Platform& platform);

/// Reads the whole image, unless it has been read before and has not changed.
/// Throws `failed_precondition` if it is damaged.
void verify_memory_image(const Path& folder, const ImageRecord& record);

}  // namespace airlock
