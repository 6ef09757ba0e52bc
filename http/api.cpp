#include "http/api.hpp"

#include <fmt/format.h>

#include "http/authentication.hpp"
#include "http/console_assets.hpp"
#include "http/e2b/call.hpp"
#include "http/native/call.hpp"
#include "http/native/route_input.hpp"
#include "http/ports/port_proxy.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http {
namespace {

void require_access(const Caller& caller, Access access) {
  if (access == Access::member) require_role(caller, Role::member);
  if (access == Access::administrator) require_role(caller, Role::administrator);
  if (access == Access::operator_only) require_operator(caller);
}

[[noreturn]] void refuse_unknown_route(const Request& request, const Match& match) {
  const std::vector<std::string>& path = request.path;
  if (match.dialect == Dialect::e2b) {
    throw e2b::unsupported(fmt::format("{} /{} is", request.method, fmt::join(path, "/")));
  }
  if (!match.methods.empty()) throw InvalidRequest(405, "this route takes " + match.methods);
  if (request.method == "POST" && path.size() >= 3 && path[path.size() - 2] == "sandboxes" &&
      path.back().find(':') != std::string::npos) {
    throw Failure(Errc::invalid_request, "a sandbox has no such action; see /openapi.json");
  }
  throw Failure(Errc::not_found, "there is no such route; see /openapi.json");
}

const char* why_refused(const Credentials& credentials, const std::string& token, Dialect dialect) {
  if (dialect == Dialect::e2b)
    return "the API key is unknown, expired or revoked; `airlock env` prints E2B_API_KEY";
  if (token.empty())
    return "send the API token as Authorization: Bearer <token>; `airlock env` prints it";
  if (credentials.is_api_token(token))
    return "the token was refused: it has expired or has been revoked";
  return "the token was refused: this server has not issued it; `airlock env` prints one that it "
         "has";
}

}  // namespace

BodyPlan Api::plan_body(const Request& head) const {
  const Match match = match_request(head, site_.domain);
  if (match.target != Match::Target::route)
    return {.bytes_max = UINT64_MAX, .streamed = true, .forwarded = true};
  if (match.route == nullptr) return {};
  // Only a known caller can make the server hold a large body.
  const BodyPlan& plan = match.route->body;
  const bool is_harmless = plan.streamed || plan.bytes_max <= BodyPlan{}.bytes_max;
  return is_harmless || credentials_.caller_with(match.api_token(head)) ? plan : BodyPlan{};
}

std::string Api::tenant_of(const Request& head) const {
  const std::optional<std::string_view> key = head.header("x-api-key");
  return credentials_.caller_with(key ? std::string(*key) : bearer_token(head))
      .value_or(Caller{})
      .tenant;
}

Task<Response> Api::handle(Request request) {
  const std::string request_id = request_id_of(request, core_.runtime().clock.now());
  Match match = match_request(request, site_.domain);
  Served served{.api = is_native(match.dialect) ? "native" : "e2b",
                .cause = {.request_id = request_id}};
  Response response;
  try {
    response =
        co_await (match.target == Match::Target::route ? serve_route(request, match, served)
                                                       : serve_guest(request, match, served));
  } catch (const std::exception& exception) {
    response = refusal_in(match.dialect, exception, request_id);
    served.fault = response.served.fault;
    if (response.status == 405) response.headers.emplace_back("Allow", match.methods);
  }
  response.served = std::move(served);
  if (!is_native(match.dialect) && response.status < 400)
    response.idle_time = e2b::pooled_connection_time;
  co_return with_common_headers(std::move(response), request_id);
}

Task<Response> Api::serve_route(const Request& request, const Match& match, Served& served) {
  if (request.method == "OPTIONS") co_return preflight_response();
  if (match.route != nullptr) {
    served.route = match.route->method + ' ' + match.route->pattern.text();
    if (std::string id = match.routing_id(request); is_id(id, id_prefix::sandbox))
      served.sandbox = std::move(id);
  } else if (std::optional<Response> asset = console::asset_response(request)) {
    served.route = "GET /console";
    co_return std::move(*asset);
  }

  Caller caller = authenticate(request, match);
  caller.cause.request_id = served.cause.request_id;
  caller.on_begun = request.on_begun;
  if (!caller.tenant.empty()) {
    served.tenant = caller.tenant;
    served.cause = caller.cause;
    admit_caller(core_, request, caller);
    served.tenant = caller.tenant;
  }
  if (match.route == nullptr) refuse_unknown_route(request, match);
  require_access(caller, match.access);
  if (is_native(match.dialect)) native::require_known_input(*match.route, request);
  const Call call{core_, credentials_, *match.route, request, match.parameters, std::move(caller),
                  site_};
  co_return co_await match.route->serve(call);
}

Caller Api::authenticate(const Request& request, const Match& match) const {
  if (match.access == Access::anyone) return {};
  const std::string token = match.api_token(request);
  if (match.dialect != Dialect::data) {
    if (std::optional<Caller> caller = credentials_.caller_with(token)) return std::move(*caller);
    throw Failure(Errc::unauthorized, why_refused(credentials_, token, match.dialect));
  }
  const std::string& session = match.parameters.at("session_id");
  native::require_session_url(request, session);
  if (match.access == Access::socket_token) return {};
  return {
      .cause = {bind_to_token(core_, request, credentials_.require_attachment(token, session))}};
}

Task<Response> Api::serve_guest(const Request& request, Match& match, Served& served) const {
  // envd's routes format their own errors. Errors before that are plain JSON, as on E2B.
  if (match.target != Match::Target::port) match.dialect = Dialect::e2b;
  if (match.target == Match::Target::signed_url)
    co_return co_await envd_.serve_signed(request, served);
  const PortAddress& address = match.address;
  if (address.is_by_headers && !request.header(sandbox_header) != !request.header(port_header)) {
    throw Failure(Errc::invalid_request, "send both E2b-Sandbox-Id and E2b-Sandbox-Port");
  }

  Sandbox sandbox;
  if (!address.is_by_path() && is_id(address.sandbox, id_prefix::sandbox)) {
    sandbox = co_await core_.guests().find(address.sandbox);
  }
  sandbox.id = address.sandbox;  // For the refusal, if there is no such sandbox.
  if (!address.is_by_path() && !address.is_by_headers && !request.header(traffic_token_header)) {
    const auto port = std::min<std::uint64_t>(parse_unsigned(address.port).value_or(0), INT_MAX);
    const bool was_opened_by_name = exposure_of(sandbox, static_cast<int>(port)) != nullptr;
    const bool is_e2bs = sandbox.spec.ingress || match.target == Match::Target::envd;
    match.dialect = is_e2bs && !was_opened_by_name ? Dialect::e2b : Dialect::data;
  }

  if (match.target == Match::Target::port || match.dialect == Dialect::data) {
    served.api = "port";
    co_return co_await proxy_to_port(core_, credentials_,
                                     {request, address, match.dialect, served.cause.request_id},
                                     std::move(sandbox));
  }
  if (sandbox.exists()) request.charge_to(sandbox.tenant);
  if (request.method == "OPTIONS") co_return preflight_response();
  co_return co_await envd_.serve(request, std::move(sandbox), served);
}

Response Api::refuse(const Request& request, int status, std::string message) {
  const std::string request_id = request_id_of(request, core_.runtime().clock.now());
  const Dialect dialect = match_request(request, site_.domain).dialect;
  Response response;
  if (is_native(dialect)) {
    const Errc code = status == 503 ? Errc::service_unavailable : Errc::invalid_request;
    const auto plane = dialect == Dialect::data ? native::Plane::data : native::Plane::management;
    response = native::error_response({code, std::move(message)}, plane, request_id, status);
  } else {
    response = e2b::error_response(status, message);
    if (status == 503) add_retry_after(response);
  }
  return with_common_headers(std::move(response), request_id);
}

}  // namespace airlock::http
