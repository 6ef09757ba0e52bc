#pragma once

#include "base/files.hpp"

/// A folder travels between hosts without its flat disk, if its packs and a sparse file of the
/// pages written since hold the same. So a suspend costs what has changed. Calls wait for the disk.
namespace airlock {

/// Replaces the flat disk, in a folder of hard links, if the record knows which pages were written.
void pack_folder(const Path& folder);

/// Implements Vmm::unpack(), but leaves it to the caller to remove what is left of `earlier`.
void unpack_folder(const Path& folder, const Path& earlier);

}  // namespace airlock
