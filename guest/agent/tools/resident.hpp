#pragma once

#include <nlohmann/json.hpp>

#include "guest/agent/posix.hpp"

/// A resident is a process that a tool leaves behind, so that it outlives links and servers. Tools
/// of the same user reach it on an abstract socket, with one question and its answer for each
/// connection.
namespace airlock::guest {

/// A listening socket. It is not open if the address is taken.
Descriptor claim_address(const std::string& address);

/// True in the new process, which must never return from its tool.
bool fork_resident(const char* process_name);

/// It is not open if the asker is another user.
Descriptor accept_asker(const Descriptor& listener);
nlohmann::json read_question(const Descriptor& asker);

/// Empty if nobody is there, or if the resident gave no answer. `role` is for a refusal's text.
std::string ask_resident(const std::string& address, const std::string& role,
                         const nlohmann::json& question);

}  // namespace airlock::guest
