#include "http/native/api.hpp"

#include <ranges>

#include "base/crypto.hpp"
#include "http/authentication.hpp"
#include "http/console_assets.hpp"
#include "http/native/port_proxy.hpp"
#include "http/native/route_input.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http::native {
namespace {

Plane plane_of(Access access) {
  return access == Access::attachment_token || access == Access::socket_token ? Plane::data
                                                                              : Plane::management;
}

void require_access(const Caller& caller, Access access) {
  if (access == Access::api_token) require_role(caller, Role::member);
  if (access == Access::administrator) require_role(caller, Role::administrator);
  if (access == Access::operator_only) require_operator(caller);
}

bool names_sandbox_action(std::span<const std::string> path) {
  return path.size() >= 3 && path[path.size() - 2] == "sandboxes" &&
         path.back().find(':') != std::string::npos;
}

}  // namespace

std::vector<Route> versioned_routes() {
  std::vector<Route> all;
  for (const auto group :
       {sandbox_routes, lifecycle_routes, snapshot_routes, operation_routes, command_routes,
        process_routes, template_routes, file_routes, history_routes, network_routes, port_routes,
        session_routes, caller_routes, disk_routes}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

std::vector<Route> unversioned_routes() {
  std::vector<Route> all = service_routes();
  for (const auto group : {log_routes, operator_routes, pool_routes, stock_routes, tenant_routes,
                           token_routes, backup_routes, node_routes}) {
    std::ranges::move(group(), std::back_inserter(all));
  }
  return all;
}

BodyPlan Api::plan_body(const Request& head) const {
  if (find_port_address(head, site_->domain))
    return {.bytes_max = UINT64_MAX, .streamed = true, .forwarded = true};
  const Route* route = head.method == "GET" ? nullptr : match(head).route;
  if (route == nullptr) return {};
  // Only a known caller can make the server hold a large body.
  const bool is_harmless = route->body.streamed || route->body.bytes_max <= BodyPlan{}.bytes_max;
  return is_harmless || credentials_.caller_with(bearer_token(head)) ? route->body : BodyPlan{};
}

Api::Match Api::match(const Request& request) const {
  if (std::optional<PortAddress> port = find_port_address(request, site_->domain)) {
    return {.access = Access::attachment_token, .port = std::move(port)};
  }
  std::span<const std::string> path = request.path;
  if (!path.empty() && path.front() == "api") path = path.subspan(1);
  const bool versioned = !path.empty() && path.front() == "v1";
  if (versioned) path = path.subspan(1);

  const std::vector<Route>& routes = versioned ? versioned_ : unversioned_;
  // Attaching starts a command, which a HEAD must not do.
  const auto serves_head = [](const Route& route) {
    return route.method == "GET" && plane_of(route.access) != Plane::data;
  };
  const bool is_head = request.method == "HEAD";
  for (const Route& route : std::views::reverse(routes)) {
    if (route.method != request.method && !(is_head && serves_head(route))) continue;
    if (std::optional<PathParameters> parameters = route.pattern.match(path)) {
      return {.route = &route, .parameters = std::move(*parameters), .access = route.access};
    }
  }

  Match found;
  for (const Route& route : routes) {
    std::optional<PathParameters> parameters = route.pattern.match(path);
    if (!parameters) continue;
    found.methods +=
        (found.methods.empty() ? "" : ", ") + route.method + (serves_head(route) ? ", HEAD" : "");
    found.access = route.access;
    found.parameters = std::move(*parameters);
  }
  return found;
}

Task<Response> Api::handle(Request request) {
  const std::string request_id = request_id_of(request, core_.runtime().clock.now());
  const Match found = match(request);
  Served served{.api = found.port ? "port" : "native", .cause = {.request_id = request_id}};
  if (found.route != nullptr)
    served.route = found.route->method + ' ' + found.route->pattern.text();
  if (const auto named = found.parameters.find("sandbox_id");
      named != found.parameters.end() && is_id(named->second, id_prefix::sandbox)) {
    served.sandbox = named->second;
  }
  Response response;
  try {
    response = co_await dispatch(request, found, served);
  } catch (const InvalidRequest& refusal) {
    response =
        error_response(refusal.error(), plane_of(found.access), request_id, refusal.status());
  } catch (const std::exception& exception) {
    const Error error = error_of(exception);
    if (error.code == Errc::internal) served.fault = error.message;
    response = error_response(error, plane_of(found.access), request_id);
  }
  response.served = std::move(served);
  if (response.status == 405) response.headers.emplace_back("Allow", found.methods);
  co_return with_common_headers(std::move(response), request_id);
}

Task<Response> Api::dispatch(const Request& request, const Match& match, Served& served) const {
  const std::string request_id = served.cause.request_id;
  if (match.port) {
    co_return co_await proxy_to_port(core_, credentials_, request, *match.port, request_id);
  }
  if (request.method == "OPTIONS") co_return preflight_response();
  if (std::optional<Response> asset = console::asset_response(request)) {
    served.route = "GET /console";
    co_return std::move(*asset);
  }
  Caller caller = authenticate(request, match);
  caller.cause.request_id = request_id;
  if (!caller.tenant.empty()) {
    served.tenant = caller.tenant;
    served.cause = caller.cause;
    admit_caller(core_, request, caller);
    served.tenant = caller.tenant;
  }
  if (match.route != nullptr) {
    require_access(caller, match.access);
    require_known_input(*match.route, request);
    const Call call{core_, credentials_, *match.route, request, match.parameters, std::move(caller),
                    *site_};
    co_return co_await match.route->serve(call);
  }
  if (!match.methods.empty()) throw InvalidRequest(405, "this route takes " + match.methods);
  if (request.method == "POST" && names_sandbox_action(request.path)) {
    throw Failure(Errc::invalid_request, "a sandbox has no such action; see /openapi.json");
  }
  throw Failure(Errc::not_found, "there is no such route; see /openapi.json");
}

Caller Api::authenticate(const Request& request, const Match& match) const {
  const std::string token = bearer_token(request);
  switch (match.access) {
    case Access::anyone: return {};
    case Access::reader:
    case Access::api_token:
    case Access::administrator:
    case Access::operator_only:
      if (std::optional<Caller> caller = credentials_.caller_with(token)) return std::move(*caller);
      throw Failure(
          Errc::unauthorized,
          credentials_.is_api_token(token)
              ? "the token has expired or has been revoked"
              : "send the API token as Authorization: Bearer <token>; `airlock env` prints it");
    case Access::attachment_token:
    case Access::socket_token: break;
  }
  const std::string& session = match.parameters.at("session_id");
  require_session_url(request, session);
  if (match.access == Access::socket_token) return {};
  return {
      .cause = {bind_to_token(core_, request, credentials_.require_attachment(token, session))}};
}

Response Api::refuse(const Request& request, int status, std::string message) {
  const Errc code = status == 503 ? Errc::service_unavailable : Errc::invalid_request;
  const std::string request_id = request_id_of(request, core_.runtime().clock.now());
  return with_common_headers(error_response({code, std::move(message)},
                                            plane_of(match(request).access), request_id, status),
                             request_id);
}

}  // namespace airlock::http::native
