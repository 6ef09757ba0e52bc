#pragma once

#include "tests/simulation/simulation.hpp"

namespace airlock::simulation {

/// Runs the real store, and the real Vmm around it, on real files in `folder`: random writes,
/// captures, rollbacks and deletes, with failed calls, crashes and damage. Every disk and memory
/// that comes back must equal a full copy.
Verdict simulate_store(std::uint64_t seed, const Path& folder, bool tracing);

}  // namespace airlock::simulation
