#include "http/e2b/api.hpp"

#include <fmt/format.h>

#include "events/ids.hpp"
#include "http/authentication.hpp"
#include "http/e2b/traffic.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::e2b {
namespace {

bool starts_in(const Request& request, std::initializer_list<std::string_view> folders) {
  return !request.path.empty() && std::ranges::count(folders, request.path.front()) > 0;
}

// A template's `files` answers with the right to upload.
bool only_reads(const Request& request) {
  const bool offers_upload = request.path.size() == 4 && request.path[2] == "files";
  return request.method == "GET" && !offers_upload;
}

InvalidRequest no_such_route(const Request& request) {
  if (starts_in(request, {"volumes", "volumecontent"})) {
    return unsupported("Volumes are", "keep files in a snapshot or a template");
  }
  if (starts_in(request, {"secrets"})) {
    return unsupported("Secrets are", "pass them as environment variables");
  }
  return unsupported(fmt::format("{} /{} is", request.method, fmt::join(request.path, "/")));
}

}  // namespace

Api::Api(const Core& core, Credentials credentials, std::string domain, Handler& other)
    : core_(core),
      credentials_(std::move(credentials)),
      domain_(std::move(domain)),
      other_(other),
      envd_(core, credentials_) {
  for (const auto group : {template_routes, sandbox_routes, lifecycle_routes, snapshot_routes}) {
    std::ranges::move(group(), std::back_inserter(routes_));
  }
}

Api::Surface Api::surface_of(const Request& request) const {
  const std::optional<PortAddress> address = find_port_address(request, domain_);
  if (address && !address->is_by_path()) return Surface::by_host_name;
  if (request.header(sandbox_header) || request.header(port_header)) return Surface::by_headers;
  if (request.method == "OPTIONS" || starts_in(request, {"v1", "api", "admin"})) {
    return Surface::none;
  }
  if (is_signed_url(request)) return Surface::signed_url;
  const bool is_ours = request.header("x-api-key") ||
                       starts_in(request, {"v2", "v3", "sandboxes", "snapshots", "templates",
                                           "volumes", "volumecontent", "secrets"});
  return is_ours || route_of(request).first != nullptr ? Surface::control_plane : Surface::none;
}

std::pair<const Route*, PathParameters> Api::route_of(const Request& request) const {
  for (const Route& route : routes_) {
    if (route.method != request.method) continue;
    if (auto parameters = route.pattern.match(request.path))
      return {&route, std::move(*parameters)};
  }
  return {};
}

std::optional<Caller> Api::caller_of(const Request& request) const {
  const std::optional<std::string_view> key = request.header("x-api-key");
  return key ? credentials_.caller_with(*key) : credentials_.caller_with(bearer_token(request));
}

BodyPlan Api::plan_body(const Request& head) const {
  const Surface surface = surface_of(head);
  if (surface == Surface::none) return other_.plan_body(head);
  if (surface != Surface::control_plane) {
    return {.bytes_max = UINT64_MAX, .streamed = true, .forwarded = true};
  }
  const Route* route = route_of(head).first;
  // Only a known caller can make the server hold a large body.
  return route != nullptr && (route->body.streamed || caller_of(head)) ? route->body : BodyPlan{};
}

Task<Response> Api::handle(Request request) {
  const Surface surface = surface_of(request);
  if (surface == Surface::none) co_return co_await other_.handle(std::move(request));

  const std::string request_id = request_id_of(request, core_.runtime().clock.now());
  Served served{.api = "e2b", .cause = {.request_id = request_id}};
  std::optional<Response> response;
  try {
    if (surface == Surface::control_plane) {
      response = co_await control(request, served);
    } else if (surface == Surface::signed_url) {
      response = co_await envd_.serve_signed(request, served);
    } else {
      response = co_await reach_sandbox(request, surface, served);
    }
  } catch (const std::exception& exception) {
    const Error error = error_of(exception);
    if (error.code == Errc::internal) served.fault = error.message;
    response = error_response(exception);
  }
  if (!response) co_return co_await other_.handle(std::move(request));
  response->served = std::move(served);
  if (response->status < 400) response->idle_time = pooled_connection_time;
  co_return with_common_headers(std::move(*response), request_id);
}

Task<Response> Api::control(const Request& request, Served& served) const {
  auto [route, parameters] = route_of(request);
  if (route != nullptr) served.route = route->method + ' ' + route->pattern.text();
  std::optional<Caller> caller = caller_of(request);
  if (!caller && (route == nullptr ? !starts_in(request, {"volumecontent"}) : route->needs_key)) {
    throw Failure(Errc::unauthorized,
                  "the API key is unknown, expired or revoked; `airlock env` prints E2B_API_KEY");
  }
  if (caller) {
    served.tenant = caller->tenant;
    served.cause.principal = caller->cause.principal;
    admit_caller(core_, request, *caller);
    served.tenant = caller->tenant;
    if (!only_reads(request)) require_role(*caller, Role::member);
  }
  if (route == nullptr) throw no_such_route(request);

  Call call{core_,  credentials_, request, std::move(parameters), caller.value_or(Caller{}),
            domain_};
  call.caller.cause.request_id = served.cause.request_id;
  co_return co_await route->serve(call);
}

Task<std::optional<Response>> Api::reach_sandbox(const Request& request, Surface surface,
                                                 Served& served) const {
  PortAddress address;
  if (surface == Surface::by_host_name) {
    address = find_port_address(request, domain_).value();
  } else if (request.header(sandbox_header) && request.header(port_header)) {
    const std::string given(*request.header(sandbox_header));
    address.sandbox = id_from_hex_digits(id_prefix::sandbox, given).value_or(given);
    address.port = *request.header(port_header);
  } else {
    throw Failure(Errc::invalid_request, "send both E2b-Sandbox-Id and E2b-Sandbox-Port");
  }
  Sandbox sandbox;
  if (is_id(address.sandbox, id_prefix::sandbox)) {
    sandbox = co_await core_.guests().find(address.sandbox);
  }
  const bool is_for_envd = address.port == std::to_string(envd_port);
  if (surface == Surface::by_host_name && !request.header(traffic_token_header)) {
    const auto port = std::min<std::uint64_t>(parse_unsigned(address.port).value_or(0), INT_MAX);
    const bool has_own_rule = exposure_of(sandbox, static_cast<int>(port)) != nullptr;
    if (has_own_rule || (!sandbox.spec.ingress && !is_for_envd)) co_return std::nullopt;
  }
  if (sandbox.exists()) request.charge_to(sandbox.tenant);
  if (!is_for_envd) {
    served.api = "port";
    co_return pass_to_port(core_, credentials_, request, std::move(sandbox),
                           read_port(address.port), served.cause.request_id);
  }
  if (request.method == "OPTIONS") co_return preflight_response();
  co_return co_await envd_.serve(request, std::move(sandbox), served);
}

Response Api::refuse(const Request& request, int status, std::string message) {
  const Surface surface = surface_of(request);
  if (surface == Surface::none || surface == Surface::by_host_name) {
    return other_.refuse(request, status, std::move(message));
  }
  Response response = error_response(status, message);
  if (status == 503) add_retry_after(response);
  return with_common_headers(std::move(response),
                             request_id_of(request, core_.runtime().clock.now()));
}

}  // namespace airlock::http::e2b
