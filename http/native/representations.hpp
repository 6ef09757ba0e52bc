#pragma once

#include "http/native/call.hpp"

/// The core's states as SPACE's JSON objects.
namespace airlock::http::native {

JsonObject describe_sandbox(const Sandbox& sandbox);
JsonObject describe_operation(const Operation& operation);
Json describe_operation_event(const Event& event);
Json describe_process(const Session& session);
Json describe_snapshot(const Snapshot& snapshot);

/// Each has a fresh attachment token in it.
JsonObject describe_attach(const Call& call, const Session& session);
JsonObject describe_command(const Call& call, const Session& session);
Json describe_session(const Call& call, const Session& session);

Json describe_session_without_token(const Session& session);

/// The answer to a request that began an operation, after waiting as long as the client prefers.
Task<Response> accepted_response(const Call& call, Accepted accepted);

}  // namespace airlock::http::native
