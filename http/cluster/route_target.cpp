#include "http/cluster/route_target.hpp"

#include <span>

#include "events/ids.hpp"
#include "http/e2b/connect.hpp"
#include "http/e2b/envd.hpp"
#include "http/e2b/template_call.hpp"
#include "http/e2b/traffic.hpp"
#include "http/native/errors.hpp"
#include "http/ports/port_address.hpp"
#include "http/transport/common_headers.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

using Kind = RouteTarget::Kind;
using Dialect = RouteTarget::Dialect;
using Audience = RouteTarget::Audience;
using Segments = std::span<const std::string>;

/// Whether the path starts so. A `*` stands for any segment.
bool path_starts(Segments path, std::initializer_list<std::string_view> start) {
  const auto fits = [](std::string_view wanted, const std::string& segment) {
    return wanted == "*" || wanted == segment;
  };
  return path.size() >= start.size() && std::ranges::equal(start, path.first(start.size()), fits);
}

bool path_is(Segments path, std::initializer_list<std::string_view> whole) {
  return path.size() == whole.size() && path_starts(path, whole);
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::string without_action(const std::string& segment) {
  return segment.substr(0, segment.find(':'));
}

/// What is not an id is refused, wherever that happens.
RouteTarget naming(RouteTarget route_target, std::string id) {
  const bool is_whole =
      is_id(id, id_prefix::sandbox) || is_id(id, id_prefix::operation) || is_session_id(id);
  if (is_whole) {
    route_target.id = std::move(id);
  } else {
    route_target.kind = Kind::shared;
  }
  return route_target;
}

std::string sandbox_in_either_form(std::string_view text) {
  return id_from_hex_digits(id_prefix::sandbox, text).value_or(std::string(text));
}

RouteTarget target_in_guest(const Request& request, std::string_view sandbox,
                            std::string_view port) {
  RouteTarget route_target{Kind::sandbox, Dialect::e2b, Audience::port};
  if (port == std::to_string(e2b::envd_port)) {
    route_target.audience = Audience::envd;
    if (names_media_type(request, "content-type", "application/connect+json")) {
      route_target.dialect = Dialect::connect_stream;
    } else if (request.path.size() == 2) {
      route_target.dialect = Dialect::connect_unary;
    }
  } else if (!request.header(e2b::sandbox_header) && !request.header(e2b::traffic_token_header)) {
    route_target.dialect = Dialect::data;
  }
  return naming(route_target, sandbox_in_either_form(sandbox));
}

/// Below /v1.
RouteTarget target_of_versioned(const Request& request, Segments path) {
  if (path_is(path, {"sandboxes"}) && request.method == "POST") return {Kind::create};
  if (path_starts(path, {"operations", "*"})) return naming({Kind::sandbox}, path[1]);
  if (path_starts(path, {"sessions", "*"})) {
    return naming({Kind::sandbox, Dialect::data, Audience::session}, path[1]);
  }
  if (!path_starts(path, {"sandboxes", "*"})) return {Kind::shared};
  std::string id = without_action(path[1]);
  const bool wakes = request.method == "POST" &&
                     is_one_of(path[1].substr(id.size()), {":wake", ":restore", ":start"});
  return naming({wakes ? Kind::wake : Kind::sandbox}, std::move(id));
}

/// Below /admin/api/v1.
RouteTarget target_of_administrative(const Request& request, Segments path) {
  if (path_starts(path, {"sandboxes", "*"})) {
    return naming({path[1].ends_with(":move") ? Kind::move : Kind::sandbox},
                  without_action(path[1]));
  }
  if (path_starts(path, {"templates", "*", "builds", "*"})) {
    return {.kind = Kind::build, .id = without_action(path[3]), .template_name = path[1]};
  }
  const bool builds = path_is(path, {"blobs"}) || path_is(path, {"templates", "*", "builds"});
  return {builds && request.method == "POST" ? Kind::build : Kind::shared};
}

RouteTarget target_of_e2b(const Request& request, Segments path) {
  if (path_starts(path, {"v2"})) path = path.subspan(1);
  if (path_is(path, {"sandboxes"}) && request.method == "POST") return {Kind::create, Dialect::e2b};
  if (path_starts(path, {"sandboxes", "*"})) {
    const bool wakes = request.method == "POST" && is_one_of(path.back(), {"connect", "resume"});
    return naming({wakes ? Kind::wake : Kind::sandbox, Dialect::e2b},
                  sandbox_in_either_form(path[1]));
  }
  if (const auto source = request.parameter("sandboxID"); source && path_is(path, {"snapshots"})) {
    return naming({Kind::sandbox, Dialect::e2b}, sandbox_in_either_form(*source));
  }
  if (path_starts(path, {"templates", "*", "builds", "*"})) {
    return {Kind::build, Dialect::e2b, Audience::api, std::string(build_id_prefix) + path[3],
            path[1]};
  }
  const bool builds = path_is(path, {"v3", "templates"}) ||
                      path_is(path, {"templates", "*", "files", "*"}) ||
                      (path_is(path, {"templates", "uploads", "*"}) && request.method == "PUT");
  if (builds) return {Kind::build, Dialect::e2b};
  const bool is_known =
      !path.empty() && is_one_of(path[0], {"sandboxes", "snapshots", "templates"});
  return is_known ? RouteTarget{Kind::shared, Dialect::e2b} : RouteTarget{};
}

}  // namespace

// In the order in which the two APIs choose between themselves.
RouteTarget route_target_of(const Request& request, std::string_view domain) {
  const std::optional<PortAddress> address = find_port_address(request, domain);
  if (address && !address->is_by_path()) {
    return target_in_guest(request, address->sandbox, address->port);
  }
  if (const auto sandbox = request.header(e2b::sandbox_header)) {
    return target_in_guest(request, *sandbox, request.header(e2b::port_header).value_or(""));
  }
  if (address) {
    return naming({Kind::sandbox, Dialect::data, Audience::port},
                  address->session.empty() ? address->sandbox : address->session);
  }
  if (request.method == "OPTIONS") return {};
  if (e2b::is_signed_url(request)) return {Kind::signed_url, Dialect::e2b, Audience::envd};

  Segments path = request.path;
  if (path_starts(path, {"api"})) path = path.subspan(1);
  if (path_starts(path, {"v1"})) return target_of_versioned(request, path.subspan(1));
  if (path_starts(path, {"admin", "api", "v1"})) {
    return target_of_administrative(request, path.subspan(3));
  }
  return target_of_e2b(request, request.path);
}

Response RouteTarget::refusal(const Error& error, const std::string& request_id) const {
  const auto in_dialect = [&] {
    switch (dialect) {
      case Dialect::management:
        return native::error_response(error, native::Plane::management, request_id);
      case Dialect::data: return native::error_response(error, native::Plane::data, request_id);
      case Dialect::e2b: return e2b::error_response(Failure(error));
      case Dialect::connect_unary: return e2b::connect_error_response(error, e2b::EnvdStyle::unary);
      case Dialect::connect_stream:
        return e2b::connect_error_response(error, e2b::EnvdStyle::streaming);
    }
    std::abort();
  };
  Response response = with_common_headers(in_dialect(), request_id);
  response.served.api = "gateway";
  if (error.code == Errc::internal) response.served.fault = error.message;
  return response;
}

}  // namespace airlock::http
