#include "http/dialect.hpp"

#include "http/e2b/connect.hpp"
#include "http/e2b/errors.hpp"
#include "http/invalid_request.hpp"
#include "http/native/errors.hpp"

namespace airlock::http {

Response refusal_in(Dialect dialect, const std::exception& exception,
                    const std::string& request_id) {
  const Error error = error_of(exception);
  const auto* exact = dynamic_cast<const InvalidRequest*>(&exception);
  const std::optional<int> status =
      exact != nullptr ? std::optional(exact->status()) : std::nullopt;
  const auto worded = [&] {
    switch (dialect) {
      case Dialect::management:
        return native::error_response(error, native::Plane::management, request_id, status);
      case Dialect::data:
        return native::error_response(error, native::Plane::data, request_id, status);
      case Dialect::e2b: return e2b::error_response(exception);
      case Dialect::connect_unary: return e2b::connect_error_response(error, e2b::EnvdStyle::unary);
      case Dialect::connect_stream:
        return e2b::connect_error_response(error, e2b::EnvdStyle::streaming);
    }
    std::abort();
  };
  Response response = worded();
  if (error.code == Errc::internal) response.served.fault = error.message;
  return response;
}

}  // namespace airlock::http
