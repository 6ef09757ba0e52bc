#pragma once

#include "base/json.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {

/// Adds this process's TERM to the request for a session, and its terminal's size as `size_field`.
void ask_for_terminal(Json& request, const char* size_field);

/// Joins this process's terminal to a terminal session that has had no input yet, over as many
/// connections as it takes. Returns the status that this process should exit with.
int join_terminal(const Endpoint& server, const std::string& sandbox, const std::string& session);

}  // namespace airlock::cli
