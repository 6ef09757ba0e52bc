#pragma once

#include "events/support/json.hpp"
#include "http/message.hpp"

namespace airlock::http::native {

/// An `invalid_request` that has a more exact status than 400.
class InvalidRequest : public Failure {
 public:
  InvalidRequest(int status, std::string message, std::vector<Detail> details = {})
      : Failure(Errc::invalid_request, std::move(message), std::move(details)), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

/// SPACE's two planes wrap errors differently, and each lacks some of the other's codes.
enum class Plane { management, data };

std::string public_code(Errc code, Plane plane = Plane::management);

/// The code, message, whether to retry, and details.
Json describe_error(const Error& error, Plane plane);

/// With no `status`, the code decides.
Response error_response(const Error& error, Plane plane, const std::string& request_id,
                        std::optional<int> status = std::nullopt);

/// A guest's port did not give an answer that can be passed on.
Response upstream_error_response(const Error& error);

Response json_response(int status, const Json& body);

}  // namespace airlock::http::native
