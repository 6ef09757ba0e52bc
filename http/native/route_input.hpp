#pragma once

#include "http/native/call.hpp"

/// A route takes the query parameters and the keys that the OpenAPI document lists for it, and
/// refuses all others with 400. An operation marked `x-ignores-unknown-keys` is SPACE's, and as
/// tolerant in its body, except within a schema whose `additionalProperties` is false.
namespace airlock::http::native {

/// Checks the query, and the body of a route that reads none.
void require_known_input(const http::Route& route, const Request& request);

void require_known_keys(const http::Route& route, const Json& body);

}  // namespace airlock::http::native
