#pragma once

#include "http/credentials.hpp"
#include "http/ports/port_address.hpp"
#include "http/transport/forwarding.hpp"

namespace airlock::http {

/// Carries a token to a port, and leaves Authorization to the guest's application.
inline constexpr std::string_view token_header = "x-airlock-token";

/// The entry of Sec-WebSocket-Protocol that is a token of this server, or nothing.
std::string token_among_protocols(const Credentials& credentials, const Request& request);

/// Keeps this server's tokens from the guest, and the guest's pages from the API's origin and from
/// other guests'. It refers to its first three arguments.
Forwarding forwarding_to(const Credentials& credentials, const Request& request,
                         const PortAddress& address, int port);

/// Keeps the headers of a guest's answer from acting on the API's origin, if it is served there.
void confine_to_api_origin(Headers& headers);

/// Makes the debugger addresses in Chrome's lists of targets lead through the proxy.
void rewrite_debugger_urls(Forwarding& forwarding, const Request& request,
                           const PortAddress& address, int port);

}  // namespace airlock::http
