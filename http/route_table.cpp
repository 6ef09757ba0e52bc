#include "http/route_table.hpp"

#include "events/template.hpp"
#include "http/e2b/call.hpp"
#include "http/e2b/envd.hpp"
#include "http/native/call.hpp"
#include "http/ports/port_headers.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

template <class ApiCall>
Task<Response> serve_as(const std::function<Task<Response>(const ApiCall&)>& serve,
                        const Call& call) {
  const ApiCall api_call{call};
  co_return co_await serve(api_call);
}

template <class ApiCall>
void mount_routes(std::vector<MountedRoute>& table, Mount mount,
                  std::initializer_list<std::vector<RouteFor<ApiCall>> (*)()> groups) {
  for (const auto group : groups) {
    for (const RouteFor<ApiCall>& own : group()) {
      const auto serve = [serve = own.serve](const Call& call) { return serve_as(serve, call); };
      table.push_back(
          {mount, {own.method, own.pattern, serve, own.access, own.body, own.routing, own.key}});
    }
  }
}

bool starts_in(const Request& request, std::initializer_list<std::string_view> folders) {
  return !request.path.empty() && std::ranges::count(folders, request.path.front()) > 0;
}

bool is_data_plane(Access access) {
  return access == Access::attachment_token || access == Access::socket_token;
}

// Attaching starts a command, which a HEAD must not do.
bool serves_head(const MountedRoute& entry) {
  return entry.mount != Mount::e2b && entry.route.method == "GET" &&
         !is_data_plane(entry.route.access);
}

Match match_guest(const Request& request, PortAddress address) {
  Match match{
      .target = Match::Target::port, .dialect = Dialect::e2b, .address = std::move(address)};
  if (!match.address.is_by_path() && match.address.port == std::to_string(e2b::envd_port)) {
    match.target = Match::Target::envd;
    if (names_media_type(request, "content-type", "application/connect+json")) {
      match.dialect = Dialect::connect_stream;
    } else if (request.path.size() == 2) {
      match.dialect = Dialect::connect_unary;
    }
  } else if (match.address.is_by_path() ||
             (!match.address.is_by_headers && !request.header(traffic_token_header))) {
    match.dialect = Dialect::data;
  }
  return match;
}

bool has_path_of_e2b_api(const Request& request) {
  return starts_in(request, {"v2", "v3", "sandboxes", "snapshots", "templates", "volumes",
                             "volumecontent", "secrets"});
}

/// With no route, the client's refusal still has to be in its own dialect.
bool is_meant_for_e2b(const Request& request) {
  if (request.method == "OPTIONS" || starts_in(request, {"v1", "api", "admin"})) return false;
  return request.header("x-api-key") || has_path_of_e2b_api(request);
}

/// After `Sandbox.connect`, Python's SDKs up to 2.26 send envd's calls with no routing headers.
std::optional<PortAddress> envd_named_by_token(const Request& request) {
  const std::string_view token = request.header("x-access-token").value_or("");
  const std::string sandbox(token.substr(token.find('.') + 1));
  if (!is_id(sandbox, id_prefix::sandbox) || has_path_of_e2b_api(request) ||
      starts_in(request, {"v1", "api", "admin"})) {
    return std::nullopt;
  }
  return PortAddress{.sandbox = sandbox,
                     .port = std::to_string(e2b::envd_port),
                     .target = request.target,
                     .is_by_headers = true};
}

/// Fills `match` in if the entry has the request's path, whatever its method.
bool match_path(const MountedRoute& entry, const Request& request, Match& match) {
  std::span<const std::string> path = request.path;
  if (entry.mount != Mount::e2b && starts_in(request, {"api"})) path = path.subspan(1);
  if (entry.mount == Mount::native_v1) {
    if (path.empty() || path.front() != "v1") return false;
    path = path.subspan(1);
  }
  std::optional<PathParameters> parameters = entry.route.pattern.match(path);
  if (!parameters) return false;
  match.parameters = std::move(*parameters);
  match.access = entry.route.access;
  match.dialect = is_data_plane(match.access) ? Dialect::data : Dialect::management;
  if (entry.mount == Mount::e2b) match.dialect = Dialect::e2b;
  return true;
}

Match match_route(const Request& request) {
  Match match;
  const bool is_head = request.method == "HEAD";
  for (const MountedRoute& entry : route_table()) {
    const bool has_method = entry.route.method == request.method || (is_head && serves_head(entry));
    if (!has_method || !match_path(entry, request, match)) continue;
    match.route = &entry.route;
    return match;
  }

  if (is_meant_for_e2b(request)) return {.dialect = Dialect::e2b, .access = Access::reader};
  for (const MountedRoute& entry : route_table()) {
    if (entry.mount == Mount::e2b || !match_path(entry, request, match)) continue;
    match.methods += (match.methods.empty() ? "" : ", ") + entry.route.method +
                     (serves_head(entry) ? ", HEAD" : "");
  }
  return match;
}

}  // namespace

const std::vector<MountedRoute>& route_table() {
  static const std::vector<MountedRoute> table = [] {
    std::vector<MountedRoute> all;
    using namespace native;
    mount_routes<native::Call>(
        all, Mount::native_v1,
        {sandbox_routes, command_routes, operation_routes, lifecycle_routes, session_routes,
         process_routes, file_routes,    snapshot_routes,  template_routes,  history_routes,
         network_routes, port_routes,    caller_routes,    disk_routes,      secret_routes,
         step_routes,    upload_routes,  usage_routes,     event_routes,     volume_routes});
    mount_routes<native::Call>(
        all, Mount::native_root,
        {service_routes, log_routes, operator_routes, pool_routes, stock_routes, tenant_routes,
         token_routes, backup_routes, node_routes});
    mount_routes<e2b::Call>(
        all, Mount::e2b,
        {e2b::template_routes, e2b::sandbox_routes, e2b::lifecycle_routes, e2b::snapshot_routes,
         e2b::secret_routes, e2b::log_routes, e2b::volume_routes});
    return all;
  }();
  return table;
}

Match match_request(const Request& request, std::string_view domain) {
  if (std::optional<PortAddress> address = find_port_address(request, domain)) {
    // Some SDKs send envd's routing headers to the API too. envd has none of its paths.
    const bool is_for_api = address->is_by_headers &&
                            address->port == std::to_string(e2b::envd_port) &&
                            has_path_of_e2b_api(request);
    return is_for_api ? match_route(request) : match_guest(request, std::move(*address));
  }
  if (request.method != "OPTIONS" && e2b::is_signed_url(request))
    return {Match::Target::signed_url, Dialect::e2b};
  if (std::optional<PortAddress> envd = envd_named_by_token(request))
    return match_guest(request, std::move(*envd));
  return match_route(request);
}

std::string Match::routing_id(const Request& request) const {
  std::string id = address.session.empty() ? address.sandbox : address.session;
  if (route != nullptr && !route->key.empty()) {
    const auto named = parameters.find(route->key);
    id = named != parameters.end() ? named->second : request.parameter(route->key).value_or("");
    if (route->routing == Routing::build)
      return dialect == Dialect::e2b ? std::string(build_id_prefix) + id : id;
    if (is_id(id, id_prefix::volume)) return keeper_of(id);
    if (dialect == Dialect::e2b) id = id_from_hex_digits(id_prefix::sandbox, id).value_or(id);
  }
  return is_id(id, id_prefix::sandbox) || is_id(id, id_prefix::operation) || is_session_id(id) ? id
                                                                                               : "";
}

std::string Match::api_token(const Request& request) const {
  std::optional<std::string_view> named;
  if (target == Target::port) named = request.header(token_header);
  if (target == Target::route && dialect == Dialect::e2b) named = request.header("x-api-key");
  return named ? std::string(*named) : bearer_token(request);
}

}  // namespace airlock::http
