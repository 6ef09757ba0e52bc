#pragma once

#include "http/native/call.hpp"

namespace airlock::http::native {

/// Upgrades to a WebSocket that leads to a session's command, TCP port or watch.
Task<Response> attach_socket(const Call& call);

}  // namespace airlock::http::native
