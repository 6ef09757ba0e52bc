#pragma once

#include "actors/runners/runners.hpp"

namespace airlock {

/// Suspends the sandbox once its queued operations are done. Returns whether it has no VM then.
Task<bool> suspend_for(Requester requester, const Services& services, std::string id);

/// Suspends every sandbox that has a VM, once its queued operations are done. One that cannot be
/// suspended is left running, for the next server to adopt.
Task<void> suspend_all(const Services& services, const Runners& runners);

}  // namespace airlock
