#pragma once

#include "cli/endpoint.hpp"

namespace airlock::cli {

/// Joins this process's terminal to a terminal session that has had no input yet, over as many
/// connections as it takes. Returns the status that this process should exit with.
int join_terminal(const Endpoint& server, const std::string& sandbox, const std::string& session);

}  // namespace airlock::cli
