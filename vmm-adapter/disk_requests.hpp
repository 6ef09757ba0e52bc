#pragma once

#include "events/support/clock.hpp"
#include "storage/image_record.hpp"
#include "vmm-adapter/guest.hpp"

/// What a guest's agent says about its disk. A guest that lies here harms only its own files.
namespace airlock {

/// Begins a new epoch, and asks what has been written since the epoch `since` began.
Task<storage::DiskReport> ask_for_disk_writes(Guest& guest, std::string since,
                                              std::uint64_t disk_pages);

/// Makes holes where the guest's filesystem has nothing. It does nothing if the agent refuses, as
/// an old one does. If it throws, the link has been closed.
Task<void> trim_disk(Runtime runtime, Guest& guest, const File& disk, std::uint64_t scrub_bytes);

}  // namespace airlock
