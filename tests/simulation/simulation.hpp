#pragma once

#include "tests/simulation/server.hpp"

namespace airlock::simulation {

struct Verdict {
  std::optional<std::string> violation;
  std::size_t fingerprint = 0;  ///< Of all that the run stored and counted.
  Tally tally;
};

Verdict verdict_on(World& world, const std::vector<const Computer*>& computers,
                   const std::function<void()>& run);

/// Runs the real core under random clients and faults, and checks what is left. The same seed gives
/// the same run. Output and secrets go into `folder`, which is emptied first.
Verdict simulate(std::uint64_t seed, const Path& folder, bool tracing);

}  // namespace airlock::simulation
