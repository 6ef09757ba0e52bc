#pragma once

#include "http/message.hpp"

namespace airlock::http {

/// Sets the request's path and query. False if `target` is not a path with an optional query.
bool parse_target(std::string_view target, Request& request);

}  // namespace airlock::http
