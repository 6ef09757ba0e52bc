#pragma once

#include "base/error.hpp"
#include "base/files.hpp"
#include "events/machine.hpp"

namespace airlock::storage {
struct ImageRecord;
}

/// The memory image in a machine's folder. It exists from when its record is written until that is
/// removed or renamed, whatever other files a crash has left. Calls wait for the disk.
namespace airlock {

std::string describe_platform(const Platform& platform);
/// Whether a host of the platform `host` can wake an image that was booted on `image`.
bool can_wake(const Platform& host, const Platform& image);

/// Throws `failed_precondition` unless the folder's image can be loaded on `platform`.
void require_platform(const Path& folder, const Platform& platform);

bool has_memory_image(const Path& folder);
/// Throws `failed_precondition` if the folder has no memory image.
void require_memory_image(const Path& folder);

/// The `failed_precondition` for a damaged image, with advice to boot. `why` may be empty.
Failure damaged_image(const std::string& why = {});

/// Returns the image's record, after checking the VMM's state file and importing a whole-file image
/// into the page store. Throws `failed_precondition` if the image is missing or damaged.
storage::ImageRecord open_memory_image(const Path& folder);

/// Durably invalidates the image, before its guest runs on. Its pages stay as the next one's base.
void retire_memory_image(const Path& folder);
/// Like retire_memory_image(), but frees the memory's pages. Restores a missing flat disk.
void discard_memory_image(const Path& folder);

/// Links the record of `from` into `to`, with exactly the files that it needs, even while those are
/// being replaced. It leaves out the flat memory unless the record needs that.
void link_stored_files(const Path& from, const Path& to);
/// Whether `name` is a file of the page store, which link_stored_files() links or leaves out.
bool is_stored_file(const std::string& name);

/// Rewrites a folder of hard links so that its image and disk lie in whole files, as version 2 of
/// the record has them. Nothing is synced.
void export_whole_image(const Path& folder);

/// Makes the file the server's, and read-only for everyone, so that jails can share it.
void seal_file(const Path& file);

}  // namespace airlock
