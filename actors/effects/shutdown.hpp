#pragma once

#include "actors/effects/runners.hpp"

namespace airlock {

/// Suspends every sandbox that has a VM, once its queued operations are done. One that cannot be
/// suspended is left running, for the next server to adopt.
Task<void> suspend_all(const Services& services, const Runners& runners);

}  // namespace airlock
