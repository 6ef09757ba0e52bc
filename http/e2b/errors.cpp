#include "http/e2b/errors.hpp"

#include "events/ids.hpp"
#include "http/transport/common_headers.hpp"

namespace airlock::http::e2b {
namespace {

int status_of(const Error& error) {
  if (names_unknown_user(error)) return 401;
  switch (error.code) {
    case Errc::invalid_request:
    case Errc::failed_precondition: return 400;
    case Errc::unauthorized: return 401;
    case Errc::forbidden: return 403;
    case Errc::not_found: return 404;
    case Errc::conflict:
    case Errc::idempotency_conflict: return 409;
    case Errc::rate_limited:
    case Errc::quota_exceeded: return 429;
    case Errc::not_ready:
    case Errc::capacity_unavailable:
    case Errc::service_unavailable:
    case Errc::version_conflict:
    case Errc::link_lost: return 503;
    case Errc::operation_failed:
    case Errc::internal: return 500;
  }
  std::abort();
}

}  // namespace

Response error_response(int status, const std::string& message) {
  return json_response(status, {{"code", status}, {"message", message}});
}

Response error_response(const std::exception& exception) {
  const Error error = error_of(exception);
  const auto* exact = dynamic_cast<const InvalidRequest*>(&exception);
  const int status =
      exact != nullptr && exact->status() != 422 ? exact->status() : status_of(error);
  Json body{{"code", status}, {"message", error.message}};
  if (error.code == Errc::idempotency_conflict) body["error_code"] = "idempotency_request_mismatch";

  Response response = json_response(status, body);
  // The SDKs repeat a request after these, which is safe only if it cannot have taken effect.
  // After a long wait, a repeat would run into their timeout, which hides the reason.
  if (error.code == Errc::service_unavailable || error.code == Errc::link_lost ||
      error.code == Errc::not_ready || error.code == Errc::quota_exceeded) {
    response.headers.emplace_back("Should-Retry", "false");
  } else if (status == 429 || status == 503) {
    add_retry_after(response);
  }
  return response;
}

InvalidRequest unsupported(const std::string& what, const std::string& instead) {
  return {501, what + " not supported by Airlock" + (instead.empty() ? "" : "; " + instead)};
}

Response sandbox_gone_response(const std::string& sandbox) {
  const bool is_known_form = is_id(sandbox, id_prefix::sandbox);
  return json_response(502, {{"code", 502},
                             {"message", "The sandbox was not found"},
                             {"sandboxId", is_known_form ? hex_digits_of(sandbox) : sandbox}});
}

Response port_not_open_response(const std::string& sandbox, int port) {
  return json_response(502, {{"code", 502},
                             {"message", "The sandbox is running but port is not open"},
                             {"sandboxId", hex_digits_of(sandbox)},
                             {"port", port}});
}

bool names_unknown_user(const Error& error) {
  return error.code == Errc::invalid_request &&
         error.message.starts_with("the sandbox has no user");
}

}  // namespace airlock::http::e2b
