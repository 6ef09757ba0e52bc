#pragma once

#include "http/invalid_request.hpp"
#include "http/json_response.hpp"

namespace airlock::http::e2b {

/// E2B's `{code, message}`, which the SDKs show as it is.
Response error_response(int status, const std::string& message);

/// For whatever a route of the control plane, or a plain one of envd, has thrown.
Response error_response(const std::exception& exception);

/// A part of E2B's API that Airlock lacks. `what` starts a sentence, as in "Teams are".
InvalidRequest unsupported(const std::string& what, const std::string& instead = {});

/// The response for a sandbox that is unknown, killed or paused. The SDKs match on its text.
Response sandbox_gone_response(const std::string& sandbox);
Response port_not_open_response(const std::string& sandbox, int port);

/// envd counts a user that the guest lacks as a failed authentication.
bool names_unknown_user(const Error& error);

}  // namespace airlock::http::e2b
