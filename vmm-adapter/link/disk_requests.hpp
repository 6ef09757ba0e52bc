#pragma once

#include "base/clock.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/link/guest.hpp"

/// What a guest's agent says about its disk. A guest that lies here harms only its own files.
namespace airlock {

/// Begins a new epoch, and asks what has been written since the epoch `since` began.
Task<storage::DiskReport> ask_for_disk_writes(Guest& guest, std::string since,
                                              std::uint64_t disk_pages);

Task<protocol::Usage> usage_of(Guest& guest);

struct FlatDiskBytes {
  std::uint64_t used_bytes = 0;   ///< By the guest's files, and never more than the disk has.
  std::int64_t excess_bytes = 0;  ///< What the flat disk takes on the host beyond that, or less.
};
/// It waits for the disk.
FlatDiskBytes measure_disk(const File& disk, const protocol::Usage& usage);

/// Makes holes where the guest's filesystem has nothing, and returns the excess that is left. Empty
/// if the agent refuses, as an old one does. If it throws, the link has been closed.
Task<std::optional<std::int64_t>> trim_disk(Runtime runtime, Guest& guest, const File& disk);

}  // namespace airlock
