#pragma once

#include "tests/simulation/simulation.hpp"

namespace airlock::simulation {

/// Like simulate(), for three real nodes over a fake etcd, S3 and network.
Verdict simulate_cluster(std::uint64_t seed, const Path& folder, bool tracing);

/// What should have happened in a series of runs, and has not.
std::vector<std::string> missing_from_cluster_runs(const Tally& tally);

}  // namespace airlock::simulation
