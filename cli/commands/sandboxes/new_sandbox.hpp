#pragma once

#include "cli/flags/options.hpp"
#include "server/endpoint.hpp"

namespace airlock::cli {

/// The server that `options` lead to. With none, the command runs one of its own.
std::optional<Endpoint> configured_server(const RunOptions& options);

/// Makes a sandbox on the server that `options` lead to, or on one of its own, and deletes it when
/// `work` is done. Returns the result of `work`.
int in_new_sandbox(const RunOptions& options,
                   const std::function<int(const Endpoint&, const std::string& sandbox)>& work);

/// Throws unless the sandbox has KVM and the full jail.
void require_isolation(const Endpoint& server, const std::string& id);

}  // namespace airlock::cli
