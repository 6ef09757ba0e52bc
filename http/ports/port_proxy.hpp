#pragma once

#include "http/credentials.hpp"
#include "http/dialect.hpp"
#include "http/ports/port_address.hpp"
#include "service/core.hpp"

namespace airlock::http {

struct PortRequest {
  Request request;
  PortAddress address;
  Dialect dialect{};  ///< It also says which tokens count: E2B's handles, or the native API's.
  std::string request_id;
};

/// Checks a request's right to the port that it names, and returns a response that passes it on.
/// In E2B's dialect it needs the `sandbox` that the address names. Refusals are thrown.
Task<Response> proxy_to_port(const Core& core, const Credentials& credentials, PortRequest asked,
                             Sandbox sandbox);

}  // namespace airlock::http
