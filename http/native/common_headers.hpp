#pragma once

#include "http/message.hpp"

namespace airlock::http::native {

/// For every answer of Airlock's own.
Response with_common_headers(Response response, const std::string& request_id);

Response preflight_response();

}  // namespace airlock::http::native
