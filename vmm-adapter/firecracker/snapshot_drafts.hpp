#pragma once

#include "events/support/files.hpp"

/// The two files that Firecracker writes a snapshot into. Calls wait for the disk.
namespace airlock::firecracker {

/// Takes the disk space for the drafts, and returns a file that holds the space for their copies.
/// Throws `capacity_unavailable` rather than fill the disk under other guests.
File reserve_drafts(const Path& folder);

/// Makes the folder's memory image from the drafts.
void publish_drafts(const Path& folder);

void remove_drafts(const Path& folder);

}  // namespace airlock::firecracker
