#pragma once

#include "network/http/exchange.hpp"

namespace airlock::net {

/// Passes HTTP/2 streams on, until the connection ends. A sender gets more credit only as its bytes
/// leave for the other side, so memory stays within the windows.
Task<void> proxy_http2(const HttpScope& scope);

}  // namespace airlock::net
