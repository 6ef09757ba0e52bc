#pragma once

#include "http/e2b/call.hpp"

/// Sandboxes as E2B's API shows them.
namespace airlock::http::e2b {

/// From the end of its create to the start of its delete. It is `paused` whenever it does not run.
bool is_visible(const Sandbox& sandbox);

/// The path's `{sandbox}`, or else `not_found`.
Task<Sandbox> visible_sandbox(const Call& call);

/// Whether resuming it means a boot, since only its disk has been kept.
bool has_lost_memory(const Sandbox& sandbox);

std::map<std::string, std::string> metadata_as_text(const Sandbox& sandbox);

/// What a client needs to use it.
Json describe_connection(const Call& call, const Sandbox& sandbox);
Json describe_listed(const Sandbox& sandbox);
Json describe_details(const Call& call, const Sandbox& sandbox, const NetworkPolicy& policy);

}  // namespace airlock::http::e2b
