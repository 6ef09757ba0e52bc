#pragma once

#include "http/transport/message.hpp"

namespace airlock::http {

/// Sets the request's path and query. False if `target` is not a path with an optional query.
bool parse_target(std::string_view target, Request& request);

/// The names in the query of a valid target, with any repeats.
std::vector<std::string> query_names(std::string_view target);

/// As in a query, so `+` is a space. Throws `invalid_request`.
std::string percent_decode(std::string_view text);

}  // namespace airlock::http
