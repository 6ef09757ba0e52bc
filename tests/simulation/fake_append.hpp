#pragma once

#include "tests/simulation/wire.hpp"

namespace airlock::simulation {

/// A pipe to the one file tool that a simulated guest has. It appends all of its input to the
/// disk's file, and keeps the promises of protocol::Call unless the agent is an old one.
std::unique_ptr<GuestPipe> open_append(Wire wire, const Json& request);

}  // namespace airlock::simulation
