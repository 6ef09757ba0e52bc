#pragma once

#include "network/http/exchange.hpp"

namespace airlock::net {

/// Passes HTTP/1 requests on one at a time, until the connection ends. Each is parsed and written
/// anew, so the server sees no request that has not been checked.
Task<void> proxy_http1(const HttpScope& scope);

/// Answers the guest's first request without the server.
Task<void> refuse_http1(const HttpScope& scope, Refusal refusal);

}  // namespace airlock::net
