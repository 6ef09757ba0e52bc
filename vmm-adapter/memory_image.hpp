#pragma once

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
/// Throws `failed_precondition` if there is none.
void require_memory_image(const Path& folder);

/// A `failed_precondition` that tells how to boot from the disk. `why` may be empty.
Failure damaged_image(const std::string& why = {});

/// Checks the VMM's state, and moves an image of whole files into the store. Throws
/// `failed_precondition` if it is missing or damaged.
storage::ImageRecord open_memory_image(const Path& folder);

/// Once it returns, the image cannot come back. Its pages stay, for the next image to build on.
void retire_memory_image(const Path& folder);
/// The same, but the memory's pages go. A folder with no flat disk gets one.
void discard_memory_image(const Path& folder);

/// Links the record of `from` into `to`, with exactly the files that it needs, even while those are
/// being replaced. It leaves out the flat memory unless the record needs that.
void link_stored_files(const Path& from, const Path& to);
/// Whether link_stored_files() decides about a file of this name.
bool is_stored_file(const std::string& name);

/// Rewrites a folder of hard links so that its image and disk lie in whole files, as version 2 of
/// the record has them. Nothing is synced.
void export_whole_image(const Path& folder);

/// Every VM's user may then read the file, if its jail shows it, and none may change it.
void seal_file(const Path& file);

}  // namespace airlock
