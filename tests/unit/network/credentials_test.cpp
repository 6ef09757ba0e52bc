#include "tests/support/catch.hpp"

#include "base/crypto.hpp"
#include "network/http/credentials.hpp"
#include "tests/unit/network/destinations.hpp"

namespace airlock::testing {
namespace {

constexpr const char* real_value = "real-value-1234";

Credential credential_for(const char* host) {
  return {.name = "TOKEN",
          .host = parse_destination(host).value(),
          .header = "authorization",
          .marker = "PLACEHOLDER",
          .value = real_value,
          .secrets = {real_value}};
}

/// The headers as the server gets them.
net::Headers injected(const Credential& credential, net::RequestHead request,
                      const char* name = "api.test", int port = 443) {
  add_credentials({.credentials = {credential}},
                  net::Site{name, SocketAddress(address("203.0.113.5"), port)}, request.target,
                  request);
  return request.headers;
}

bool gets_value(const Credential& credential, std::string method, std::string path,
                const char* name = "api.test", int port = 443) {
  return injected(credential,
                  {std::move(method), std::move(path), {}, {{"Authorization", "PLACEHOLDER"}}},
                  name, port)[0]
             .second == real_value;
}

TEST_CASE("a value goes into its own header alone, also inside Basic authentication") {
  const Credential credential = credential_for("api.test");
  CHECK(injected(credential,
                 {"GET",
                  "/PLACEHOLDER",
                  {},
                  {{"X-Other", "PLACEHOLDER"}, {"AUTHORIZATION", "Bearer PLACEHOLDER"}}}) ==
        net::Headers{{"X-Other", "PLACEHOLDER"}, {"AUTHORIZATION", "Bearer real-value-1234"}});
  CHECK(injected(credential,
                 {"GET", "/", {}, {{"Authorization", "basic " + to_base64("me:PLACEHOLDER")}}})[0]
            .second == "Basic " + to_base64("me:real-value-1234"));
  CHECK(injected(credential, {"GET", "/"}).empty());
}

TEST_CASE("a value goes only to its host and port") {
  CHECK(gets_value(credential_for("api.test:443"), "GET", "/"));
  CHECK_FALSE(gets_value(credential_for("api.test:443"), "GET", "/", "api.test", 8443));
  CHECK_FALSE(gets_value(credential_for("api.test"), "GET", "/", "x.api.test"));
  CHECK_FALSE(gets_value(credential_for("api.test"), "TRACE", "/"));
  CHECK(gets_value(credential_for("203.0.113.5"), "GET", "/", ""));
  CHECK_FALSE(gets_value(credential_for("203.0.113.5"), "GET", "/", "neighbour.test"));
  Credential wide = credential_for("*.test");
  wide.except_hosts = destinations({"api.test"});
  CHECK_FALSE(gets_value(wide, "GET", "/"));
  CHECK(gets_value(wide, "GET", "/", "other.test"));
}

TEST_CASE("a narrowed rule cannot be left by way of the path or another header") {
  Credential credential = credential_for("api.test");
  credential.path_prefix = "/team/app";
  credential.methods = {"GET"};
  for (const char* path : {"/team/app", "/team/app/", "/team/app/a..b/c%2Fd"})
    CHECK(gets_value(credential, "GET", path));
  for (const char* path :
       {"/team", "/team/app-other", "/team/app/../x", "/team/app/%2E%2e/x", "/team/app/..;/x",
        "/team/app/a%2f..%2f..%2fx", "/team/app/%252e%252e/x", "/team/app/a\\..\\..\\x"}) {
    CAPTURE(path);
    CHECK_FALSE(gets_value(credential, "GET", path));
  }
  CHECK_FALSE(gets_value(credential, "DELETE", "/team/app"));
  for (const char* header : {"X-HTTP-Method-Override", "X-Original-URL"}) {
    CHECK(injected(credential,
                   {"GET", "/team/app", {}, {{"Authorization", "PLACEHOLDER"}, {header, "x"}}})[0]
              .second == "PLACEHOLDER");
  }
}

TEST_CASE("a header is overwritten, or exchanged only for its exact marker") {
  Credential credential = credential_for("api.test");
  const net::Headers wanted{{"authorization", real_value}};
  credential.injection = Injection::overwrite;
  CHECK(injected(credential, {"GET", "/", {}, {{"Authorization", "a"}, {"authorization", "b"}}}) ==
        wanted);
  credential.injection = Injection::exchange;
  CHECK(injected(credential, {"GET", "/", {}, {{"Authorization", "PLACEHOLDER"}}}) == wanted);
  CHECK(injected(credential, {"GET", "/", {}, {{"Authorization", "PLACEHOLDER2"}}}).empty());
}

}  // namespace

}  // namespace airlock::testing
