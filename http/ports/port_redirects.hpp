#pragma once

#include "http/ports/port_address.hpp"

namespace airlock::http {

/// The Location to give the client in place of the guest's. A client that follows a redirect sends
/// its token along, so this throws `operation_failed` for one that climbs out of the port's path,
/// and, if the request `has_token`, for one that leaves the port at all.
std::string confine_redirect(const std::string& location, const Request& request,
                             const PortAddress& address, bool has_token);

}  // namespace airlock::http
