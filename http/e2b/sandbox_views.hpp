#pragma once

#include "http/e2b/call.hpp"

/// Sandboxes as E2B's API shows them. One is `paused` whenever it does not run.
namespace airlock::http::e2b {

/// The path's `{sandbox}`, or else `not_found`.
Task<Sandbox> visible_sandbox(const Call& call);

std::map<std::string, std::string> metadata_as_text(const Sandbox& sandbox);

/// What a client needs to use it.
Json describe_connection(const Call& call, const Sandbox& sandbox);
Json describe_listed(const Sandbox& sandbox);
Json describe_details(const Call& call, const Sandbox& sandbox, const NetworkPolicy& policy);

}  // namespace airlock::http::e2b
