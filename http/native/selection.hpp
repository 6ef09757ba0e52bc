#pragma once

#include "events/selection.hpp"
#include "http/native/call.hpp"

namespace airlock::http::native {

/// The items of a query parameter, between commas. A backslash makes the next character plain.
std::vector<std::string> list_in_query(const Request& request, const char* name);

/// From the query parameters label, state, template and parent.
SandboxSelection read_selection(const Request& request);

}  // namespace airlock::http::native
