#pragma once

#include "base/clock.hpp"
#include "base/files.hpp"
#include "vmm-adapter/link/guest.hpp"

namespace airlock {

inline constexpr std::size_t drive_slots = 1 << 13;

/// Serves files to a guest's kernel as one read-only network block device, each at the start of
/// its own 64 GiB slot, until the pipe ends. `slots` may grow meanwhile.
Task<void> serve_layer_drive(Runtime runtime, std::unique_ptr<GuestPipe> pipe,
                             std::shared_ptr<const std::vector<Path>> slots);

}  // namespace airlock
