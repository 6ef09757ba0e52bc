#pragma once

#include "http/transport/message.hpp"

/// The web console is static files. All that it shows, it gets from the native API.
namespace airlock::http::console {

/// Answers a GET or HEAD of `/`, `/console` or one of its files, none of which needs a token.
/// Empty for any other request. Throws `not_found` for a file that the console does not have.
std::optional<Response> asset_response(const Request& request);

}  // namespace airlock::http::console
