#pragma once

#include "http/invalid_request.hpp"
#include "http/json_response.hpp"

namespace airlock::http::native {

/// SPACE's two planes wrap errors differently, and each lacks some of the other's codes.
enum class Plane { management, data };

std::string public_code(Errc code, Plane plane = Plane::management);

/// The code, message, whether to retry, and details.
Json describe_error(const Error& error, Plane plane);

/// An error response for the plane. Without `status`, the error's code decides the status.
Response error_response(const Error& error, Plane plane, const std::string& request_id,
                        std::optional<int> status = std::nullopt);

/// A guest's port did not give an answer that can be passed on.
Response upstream_error_response(const Error& error);

}  // namespace airlock::http::native
