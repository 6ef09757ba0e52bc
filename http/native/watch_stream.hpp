#pragma once

#include "http/native/call.hpp"

namespace airlock::http::native {

/// Begins the watch of a file-watch session, and answers with its events.
Task<Response> watch_response(const Call& call, Session session);

}  // namespace airlock::http::native
