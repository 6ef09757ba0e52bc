#pragma once

#include "http/e2b/call.hpp"

/// Sandboxes as E2B's API shows them. One is `paused` whenever it does not run.
namespace airlock::http::e2b {

/// The sandbox that the path's `{sandbox}` names. Throws `not_found` unless is_visible().
Task<Sandbox> visible_sandbox(const Call& call);

/// The JSON that a client needs to connect to the sandbox.
Json describe_connection(const Call& call, const Sandbox& sandbox);
Json describe_listed(const Sandbox& sandbox);
Json describe_details(const Call& call, const Sandbox& sandbox, const NetworkPolicy& policy);

}  // namespace airlock::http::e2b
