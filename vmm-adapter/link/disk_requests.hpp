#pragma once

#include "base/clock.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/link/guest.hpp"

/// Requests to a guest's agent about its disk. A guest that lies here harms only its own files.
namespace airlock {

/// Begins a new write epoch, and asks which blocks were written since the epoch `since` began.
Task<storage::DiskReport> ask_for_disk_writes(Guest& guest, std::string since,
                                              std::uint64_t disk_pages);

Task<protocol::Usage> usage_of(Guest& guest);

struct FlatDiskBytes {
  std::uint64_t used_bytes = 0;   ///< Used by the guest's files; at most the disk's size.
  std::int64_t excess_bytes = 0;  ///< Host space beyond `used_bytes`; may be negative.
};
/// Compares the flat disk's space on the host with the guest's `usage`. Waits for the disk.
FlatDiskBytes measure_disk(const File& disk, const protocol::Usage& usage);

/// Punches holes where the guest's filesystem has free blocks, and returns the remaining excess
/// bytes. Returns nullopt if the agent refuses, as an old one does. Closes the link if it throws.
Task<std::optional<std::int64_t>> trim_disk(Runtime runtime, Guest& guest, const File& disk);

}  // namespace airlock
