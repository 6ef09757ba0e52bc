#pragma once

#include "guest/agent/posix.hpp"

namespace airlock::guest {

/// Turns the bare initramfs into a working system whose root is the overlay.
/// Returns the top folder of the ext4 disk, which no path leads to afterwards.
Descriptor boot();

}  // namespace airlock::guest
