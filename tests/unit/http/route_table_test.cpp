#include "http/route_table.hpp"

#include <regex>
#include "tests/support/catch.hpp"

#include "http/transport/target.hpp"

namespace airlock::testing {
namespace {

using http::Access;
using http::Dialect;
using http::Routing;
using MatchTarget = http::Match::Target;
using RequestHeaders = decltype(http::Request::headers);

constexpr const char* routed_sandbox = "sbx_01234567-89ab-7def-8123-456789abcdef";

/// Writes out `<uuid>` and `<digits>`, the two spellings of one UUID.
std::string with_ids(const std::string& text) {
  static const std::regex uuid("<uuid>");
  static const std::regex digits("<digits>");
  return std::regex_replace(std::regex_replace(text, uuid, "01234567-89ab-7def-8123-456789abcdef"),
                            digits, "0123456789ab7def8123456789abcdef");
}

/// `line` is a method and a target.
http::Request request_for(const std::string& line, const RequestHeaders& headers = {}) {
  const std::size_t space = line.find(' ');
  http::Request request{.method = line.substr(0, space),
                        .target = with_ids(line.substr(space + 1))};
  for (const auto& [name, value] : headers) request.headers[name] = with_ids(value);
  REQUIRE(http::parse_target(request.target, request));
  return request;
}

http::Match match_of(const http::Request& request) {
  return http::match_request(request, "sandbox.test");
}

struct RouteCase {
  const char* line;
  Dialect dialect;
  Access access;
  Routing routing = Routing::by_key;
  const char* id = "";
};

void check_route(const RouteCase& expected) {
  CAPTURE(expected.line);
  const http::Request request = request_for(expected.line);
  const http::Match match = match_of(request);
  CHECK((match.target == MatchTarget::route && match.route != nullptr));
  CHECK(match.dialect == expected.dialect);
  CHECK(match.access == expected.access);
  CHECK(match.routing() == expected.routing);
  CHECK(match.routing_id(request) == with_ids(expected.id));
}

struct GuestCase {
  const char* line;
  RequestHeaders headers;
  MatchTarget target;
  Dialect dialect;
  const char* id = routed_sandbox;
};

void check_guest(const GuestCase& expected) {
  CAPTURE(expected.line, expected.headers);
  const http::Request request = request_for(expected.line, expected.headers);
  const http::Match match = match_of(request);
  CHECK(match.target == expected.target);
  CHECK(match.route == nullptr);
  CHECK(match.dialect == expected.dialect);
  CHECK(match.routing() == Routing::by_key);
  CHECK(match.routing_id(request) == with_ids(expected.id));
}

struct MissCase {
  const char* line;
  Dialect dialect;
  Access access;
  const char* methods = "";
  RequestHeaders headers;
};

void check_miss(const MissCase& expected) {
  CAPTURE(expected.line, expected.headers);
  const http::Request request = request_for(expected.line, expected.headers);
  const http::Match match = match_of(request);
  CHECK((match.target == MatchTarget::route && match.route == nullptr));
  CHECK(match.dialect == expected.dialect);
  CHECK(match.access == expected.access);
  CHECK(match.methods == expected.methods);
  CHECK(match.routing_id(request).empty());
}

TEST_CASE("a native request finds its route, and the id that leads to its node") {
  using enum Access;
  using enum Dialect;
  using enum Routing;
  const std::vector<RouteCase> cases{
      {"GET /healthz", management, anyone},
      {"HEAD /healthz", management, anyone},
      {"GET /v1/sandboxes?limit=1", management, reader},
      {"POST /v1/sandboxes", management, member, create},
      {"GET /v1/sandboxes/sbx_<uuid>", management, reader, by_key, routed_sandbox},
      {"HEAD /v1/sandboxes/sbx_<uuid>", management, reader, by_key, routed_sandbox},
      {"DELETE /api/v1/sandboxes/sbx_<uuid>", management, member, by_key, routed_sandbox},
      {"GET /v1/sandboxes/sbx_1", management, reader},
      {"GET /v1/sandboxes/<digits>", management, reader},
      {"POST /v1/sandboxes/sbx_<uuid>:pause", management, member, by_key, routed_sandbox},
      {"POST /v1/sandboxes/sbx_<uuid>:wake", management, member, wake, routed_sandbox},
      {"POST /v1/sandboxes/sbx_<uuid>/sessions/proc_<uuid>:redact", management, administrator,
       by_key, routed_sandbox},
      {"GET /v1/operations/op_<uuid>", management, reader, by_key, "op_<uuid>"},
      {"GET /v1/sessions/proc_<uuid>/events", data, attachment_token, by_key, "proc_<uuid>"},
      {"GET /v1/sessions/term_<uuid>/attach", data, socket_token, by_key, "term_<uuid>"},
      {"GET /admin/api/v1/tenants", management, operator_only},
      {"POST /admin/api/v1/templates/a/builds", management, member, build},
      {"GET /admin/api/v1/templates/a/builds/build_1", management, reader, build, "build_1"}};
  std::ranges::for_each(cases, check_route);
}

TEST_CASE("a request of E2B finds its route, and its id as the core spells it") {
  using enum Access;
  using enum Routing;
  const std::vector<RouteCase> cases{
      {"POST /sandboxes", Dialect::e2b, member, create},
      {"GET /v2/sandboxes", Dialect::e2b, reader},
      {"GET /sandboxes/<digits>", Dialect::e2b, reader, by_key, routed_sandbox},
      {"GET /sandboxes/short", Dialect::e2b, reader},
      {"POST /sandboxes/<digits>/connect", Dialect::e2b, member, wake, routed_sandbox},
      {"GET /snapshots", Dialect::e2b, reader},
      {"GET /snapshots?sandboxID=<digits>", Dialect::e2b, reader, by_key, routed_sandbox},
      {"DELETE /templates/a:v1", Dialect::e2b, member},
      {"POST /v3/templates", Dialect::e2b, member, build},
      {"GET /templates/a/builds/<uuid>/status", Dialect::e2b, reader, build, "build_<uuid>"}};
  std::ranges::for_each(cases, check_route);
}

TEST_CASE("a guest is addressed by path, by host name or by headers") {
  using enum MatchTarget;
  const RequestHeaders::value_type web{"host", "80-<digits>.sandbox.test"};
  const RequestHeaders::value_type agent{"host", "49983-<digits>.sandbox.test"};
  const RequestHeaders::value_type named{"e2b-sandbox-id", "<digits>"};
  const std::vector<GuestCase> cases{
      {"GET /v1/sandboxes/sbx_<uuid>/ports/80/proxy/a?b", {}, port, Dialect::data},
      {"PUT /api/v1/sandboxes/sbx_<uuid>/ports/80/proxy", {}, port, Dialect::data},
      {"GET /v1/sandboxes/sbx_<uuid>/ports/49983/proxy/files", {}, port, Dialect::data},
      {"GET /v1/sandboxes/sbx_1/ports/80/proxy/", {}, port, Dialect::data, ""},
      {"GET /v1/sessions/port_<uuid>/proxy/", {}, port, Dialect::data, "port_<uuid>"},
      {"GET /v1/sandboxes", {web}, port, Dialect::data},
      {"HEAD /", {{"host", "80-<digits>.Sandbox.Test.:8080"}}, port, Dialect::data},
      {"GET /", {web, {"e2b-traffic-access-token", "a"}}, port, Dialect::e2b},
      {"GET /healthz", {named, {"e2b-sandbox-port", "80"}}, port, Dialect::e2b},
      {"GET /", {{"e2b-sandbox-port", "80"}}, port, Dialect::e2b, ""},
      {"GET /files", {named, {"e2b-sandbox-port", "49983"}}, envd, Dialect::e2b},
      {"GET /files?signature=a", {agent}, envd, Dialect::e2b},
      {"POST /process.Process/List", {agent}, envd, Dialect::connect_unary},
      {"POST /process.Process/Start",
       {agent, {"content-type", "application/connect+json"}},
       envd,
       Dialect::connect_stream},
      {"GET /files?signature=a", {}, signed_url, Dialect::e2b, ""}};
  std::ranges::for_each(cases, check_guest);
}

TEST_CASE("a request with no route keeps its dialect, and learns the methods of its path") {
  using enum Access;
  using enum Dialect;
  const std::vector<MissCase> cases{
      {"PUT /v1/sandboxes", management, reader, "POST, GET, HEAD"},
      {"POST /healthz", management, anyone, "GET, HEAD"},
      {"GET /v1/sandboxes/sbx_<uuid>:pause", management, member, "POST"},
      {"HEAD /v1/sessions/proc_<uuid>/events", data, attachment_token, "GET"},
      {"HEAD /v1/sessions/proc_<uuid>/attach", data, socket_token, "GET"},
      {"POST /v1/sandboxes/sbx_<uuid>:dance", management, reader},
      {"GET /nothing", management, reader},
      {"GET /nothing", management, reader, "", {{"host", "80-<digits>.other.test"}}},
      {"GET /v1/nothing", management, reader, "", {{"x-api-key", "a"}}},
      {"GET /api/sandboxes", management, reader},
      {"OPTIONS /sandboxes", management, reader},
      {"OPTIONS /files?signature=a", management, reader},
      {"GET /nothing", e2b, reader, "", {{"x-api-key", "a"}}},
      {"HEAD /sandboxes", e2b, reader},
      {"PUT /sandboxes/<digits>", e2b, reader},
      {"GET /volumecontent/a", e2b, reader}};
  std::ranges::for_each(cases, check_miss);
}

TEST_CASE("no route is shadowed by an earlier one") {
  const std::regex parameter(R"(\{\w+\}\*?)");
  const auto check_reached = [](const http::Route& route, const std::string& path) {
    CAPTURE(route.method, route.pattern.text(), path);
    CHECK(match_of(request_for(route.method + ' ' + path)).route == &route);
  };
  REQUIRE_FALSE(http::route_table().empty());
  for (const auto& [mount, route] : http::route_table()) {
    const std::string path = (mount == http::Mount::native_v1 ? "/v1" : "") +
                             std::regex_replace(route.pattern.text(), parameter, "x");
    check_reached(route, path);
    if (mount != http::Mount::e2b) check_reached(route, "/api" + path);
  }
}

}  // namespace
}  // namespace airlock::testing
