#pragma once

#include "http/credentials.hpp"
#include "http/transport/message.hpp"

namespace airlock::http::e2b {

inline constexpr std::string_view sandbox_header = "e2b-sandbox-id";
inline constexpr std::string_view port_header = "e2b-sandbox-port";
inline constexpr std::string_view traffic_token_header = "e2b-traffic-access-token";

/// Checks a request's right to a port of `sandbox`, and returns a response that passes it on.
/// Refusals are thrown.
Response pass_to_port(const Core& core, const Credentials& credentials, Request request,
                      Sandbox sandbox, int port, std::string request_id);

/// Whether every port of the sandbox takes requests with no token.
bool takes_public_traffic(const Sandbox& sandbox);

}  // namespace airlock::http::e2b
