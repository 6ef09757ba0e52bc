#include "http/native/errors.hpp"

#include "http/transport/common_headers.hpp"

namespace airlock::http::native {
namespace {

struct Mapping {
  Errc code;
  int status;
  bool retryable;
};

Mapping mapping_of(Errc code, Plane plane) {
  const bool data = plane == Plane::data;
  switch (code) {
    case Errc::invalid_request: return {code, 400, false};
    case Errc::unauthorized: return {code, 401, false};
    case Errc::forbidden: return {code, 403, false};
    case Errc::not_found: return {code, 404, false};
    case Errc::conflict:
    case Errc::idempotency_conflict: return {code, 409, false};
    case Errc::failed_precondition:
      return data ? Mapping{Errc::invalid_request, 400, false} : Mapping{code, 412, false};
    case Errc::rate_limited: return {code, 429, true};
    case Errc::quota_exceeded: return {data ? Errc::rate_limited : code, 429, false};
    case Errc::not_ready: return {data ? code : Errc::service_unavailable, 503, true};
    case Errc::capacity_unavailable: return {data ? Errc::service_unavailable : code, 503, true};
    case Errc::service_unavailable:
    case Errc::version_conflict:
    case Errc::link_lost: return {Errc::service_unavailable, 503, true};
    case Errc::operation_failed: return {data ? Errc::internal : code, 500, false};
    case Errc::internal: return {code, 500, !data};
  }
  std::abort();
}

}  // namespace

std::string public_code(Errc code, Plane plane) { return name_of(mapping_of(code, plane).code); }

Json describe_error(const Error& error, Plane plane) {
  Json described{{"code", public_code(error.code, plane)},
                 {"message", error.message},
                 {"retryable", mapping_of(error.code, plane).retryable}};
  if (plane == Plane::management || !error.details.empty()) described["details"] = error.details;
  return described;
}

Response error_response(const Error& error, Plane plane, const std::string& request_id,
                        std::optional<int> status) {
  Json body = describe_error(error, plane);
  if (plane == Plane::management) {
    body["request_id"] = request_id;
  } else {
    body = {{"error", std::move(body)}};
  }
  Response response = json_response(status.value_or(mapping_of(error.code, plane).status), body);
  if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if ((response.status == 429 && error.code != Errc::quota_exceeded) || response.status == 503) {
    add_retry_after(response);
  }
  return response;
}

Response upstream_error_response(const Error& error) {
  return json_response(
      502,
      {{"error", {{"code", "upstream_error"}, {"message", error.message}, {"retryable", true}}}});
}

}  // namespace airlock::http::native
