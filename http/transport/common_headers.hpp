#pragma once

#include "base/time.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// The client's request id, if it is plain enough to log, or else a new one.
std::string request_id_of(const Request& request, Instant now);

/// Adds the headers that every response of Airlock's own has, as opposed to a guest's.
Response with_common_headers(Response response, const std::string& request_id);

/// Tells the client to try again in a moment.
void add_retry_after(Response& response);

Response preflight_response();

}  // namespace airlock::http
