#pragma once

#include "actors/runners/services.hpp"

namespace airlock {

/// Whether the node's watchdog has stopped its VMs. A single host has none.
Task<bool> is_fenced_now(const Services& services);

/// Like Clock::within(), but the time during which a cluster's fence holds the VMs still is not
/// counted.
Task<void> within_unfenced_time(const Services& services, Duration limit, Task<void> task,
                                Error late);

}  // namespace airlock
