#pragma once

#include "http/native/call.hpp"
#include "http/ports/port_address.hpp"

namespace airlock::http::native {

/// Checks a request's right to the port that it names, and returns a response that passes it on.
/// Refusals are thrown.
Task<Response> proxy_to_port(const Core& core, const Credentials& credentials, Request request,
                             PortAddress address, std::string request_id);

}  // namespace airlock::http::native
