#pragma once

#include <nlohmann/json.hpp>

#include "guest/agent/posix.hpp"

/// Daemons: processes that a tool leaves behind, so that they outlive links and servers. Later
/// tools of the same user reach a daemon on an abstract Unix socket, with one JSON query and its
/// answer for each connection.
namespace airlock::guest {

/// Listens at `address`. Returns a closed descriptor if the address is taken.
Descriptor claim_address(const std::string& address);

/// Forks a daemon. Returns true in the daemon, which must never return from its tool.
bool fork_daemon(const char* process_name);

/// Accepts a connection. Returns a closed descriptor if the client is another user.
Descriptor accept_client(const Descriptor& listener);
nlohmann::json read_query(const Descriptor& client);

/// Returns the answer, or "" if there is no daemon or no answer. `role` names it in a refusal.
std::string ask_daemon(const std::string& address, const std::string& role,
                       const nlohmann::json& query);

}  // namespace airlock::guest
