#include <fmt/format.h>

#include "tests/support/catch.hpp"

#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/native/route_input.hpp"
#include "http/route_table.hpp"
#include "images/templates.hpp"

namespace airlock::testing {
namespace {

/// The status, the code and the field with which the native API answers if `read` throws.
std::string answer_to(const std::function<void()>& read) {
  try {
    read();
    return "accepted";
  } catch (const Failure& failure) {
    const http::Response response = http::refusal_in(http::Dialect::management, failure, "req_1");
    std::string answer = fmt::format("{} {}", response.status,
                                     Json::parse(response.body).at("code").get<std::string>());
    for (const auto& [key, value] : failure.error().details) {
      if (key == "field") answer += ' ' + value;
    }
    return answer;
  }
}

std::string answer_to_env(const Json& env) {
  return answer_to([&] { http::read_environment(http::Field(env, "env")); });
}

std::string answer_to_metadata(const Json& metadata) {
  return answer_to([&] { http::read_metadata(http::Field(metadata, "metadata")); });
}

std::string answer_to_idle_fields(const Json& body) {
  return answer_to([&] { http::native::read_initial_policy(http::Field(body)); });
}

std::string answer_to_idle_change(const Json& policy) {
  const Json change{{"mode", "set"}, {"policy", policy}};
  return answer_to(
      [&] { http::native::read_policy_change(http::Field(change, "auto_lifecycle")); });
}

std::string answer_to_network_change(const Json& policy) {
  const http::Request request{.method = "PATCH", .path = {"v1", "sandboxes", "x"}};
  const http::Route* route = http::match_request(request, "localhost").route;
  REQUIRE(route != nullptr);
  const Json body{{"network_policy", {{"mode", "set"}, {"policy", policy}}}};
  return answer_to([&] {
    http::native::require_known_keys(*route, body);
    http::native::read_network_policy(http::Field(body)["network_policy"]["policy"]);
  });
}

Json map_with(const std::string& key, const Json& value) { return Json::object({{key, value}}); }

Json map_of_size(int count, std::size_t value_bytes = 1) {
  Json map = Json::object();
  for (int number = 0; number < count; ++number) {
    map[fmt::format("K{}", number)] = std::string(value_bytes, 'v');
  }
  return map;
}

/// An `auto_lifecycle` with one condition set. Each stage is a delay and an action.
Json lifecycle_of(const std::vector<std::pair<std::string, std::string>>& stages) {
  Json policy = Json::parse(R"({"wake": {"on": []}, "condition_sets":
      {"access_idle": {"kind": "inactivity", "activity_source": "access"}}})");
  for (const auto& [at, action] : stages) {
    policy["stages"].push_back({{"condition_set", "access_idle"}, {"at", at}, {"action", action}});
  }
  return policy;
}

Json lifecycle_of_length(int count) {
  std::vector<std::pair<std::string, std::string>> stages;
  for (int minutes = 1; minutes <= count; ++minutes) {
    stages.emplace_back(fmt::format("{}m", minutes), "none");
  }
  return lifecycle_of(stages);
}

Json policy_allowing(const char* destination, std::size_t times = 1) {
  Json policy = Json::parse(R"({"egress": {"default_action": "deny", "deny": []}})");
  policy["egress"]["allow"] = Json::array_t(times, Json::parse(destination));
  return policy;
}

TEST_CASE("an environment past a limit, or of the wrong shape, is refused") {
  for (const Json& env :
       {map_of_size(257), map_with(std::string(129, 'K'), ""), map_of_size(1, 8193),
        map_of_size(8, 8191), map_with("K", std::string{'a', '\0'}), map_with("A=B", ""),
        map_with("", "")}) {
    INFO(env.dump().substr(0, 48));
    CHECK(answer_to_env(env) == "400 invalid_request env");
  }
  CHECK(answer_to_env(Json::array({"A=b"})) == "422 invalid_request env");
  CHECK(answer_to_env(map_with("A", 1)) == "422 invalid_request env");
}

TEST_CASE("metadata past a limit, or of the wrong shape, is refused") {
  for (const Json& metadata :
       {map_of_size(65), map_with(std::string(129, 'k'), 1), map_of_size(1, 1025),
        map_of_size(16, 1024), map_with("k", std::string{'a', '\0'})}) {
    INFO(metadata.dump().substr(0, 48));
    CHECK(answer_to_metadata(metadata) == "400 invalid_request metadata");
  }
  CHECK(answer_to_metadata(map_with("k", 1.5)) == "422 invalid_request metadata");
  CHECK(answer_to_metadata(map_with("k", map_with("nested", 1))) == "422 invalid_request metadata");
}

TEST_CASE("a malformed template reference is refused") {
  const std::vector<std::string> references{"",
                                            ".",
                                            "..",
                                            "../seed",
                                            "two words",
                                            std::string(256, 'n'),
                                            "seed:",
                                            "seed:-x",
                                            "s:" + std::string(129, 't'),
                                            "seed@sha256:abc",
                                            "seed@sha256:" + std::string(12, 'A'),
                                            "seed@sha256:" + std::string(65, 'a')};
  for (const std::string& text : references) {
    CAPTURE(text);
    CHECK(answer_to([&] { std::ignore = TemplateReference::parse(text); }) ==
          "400 invalid_request template");
  }
}

TEST_CASE("a malformed timeout is refused") {
  for (const char* text : {"", "5", "0s", "-1s", "5ms", "1m30s", "1000000000s"}) {
    CAPTURE(text);
    const Json timeout = text;
    CHECK(answer_to([&] { std::ignore = http::Field(timeout, "timeout").duration(); }) ==
          "400 invalid_request timeout");
  }
}

TEST_CASE("a bad idle policy is refused, in a create and in an update") {
  Json undefined_set = lifecycle_of({{"1h", "suspend"}});
  undefined_set["condition_sets"] = Json::object();
  for (const Json& policy :
       {lifecycle_of({{"2m", "pause"}, {"2m", "suspend"}}),
        lifecycle_of({{"1m", "suspend"}, {"2m", "pause"}}), lifecycle_of({{"soon", "pause"}}),
        lifecycle_of_length(101), undefined_set,
        Json::parse(R"({"condition_sets": {"guest_activity": {"kind": "inactivity"}}})")}) {
    CAPTURE(policy.dump());
    const auto refused = StartsWith("400 invalid_request auto_lifecycle");
    CHECK_THAT(answer_to_idle_fields(map_with("auto_lifecycle", policy)), refused);
    CHECK_THAT(answer_to_idle_change(policy), refused);
  }
  CHECK(answer_to_idle_change(lifecycle_of_length(100)) == "accepted");
}

TEST_CASE("bad idle fields are refused") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"idle_timeout": "1.5s"})", "400 invalid_request idle_timeout"},
      {R"({"idle_timeout": "0s"})", "400 invalid_request idle_timeout"},
      {R"({"idle_action": "delete"})", "400 invalid_request idle_action"},
      {R"({"idle_timeout": 60})", "422 invalid_request idle_timeout"},
      {R"({"auto_lifecycle": {"stages": "none"}})", "422 invalid_request auto_lifecycle.stages"}};
  for (const auto& [body, answer] : cases) {
    INFO(body);
    CHECK(answer_to_idle_fields(Json::parse(body)) == answer);
  }
  const Json both{{"idle_timeout", "1h"}, {"auto_lifecycle", lifecycle_of({{"1h", "suspend"}})}};
  CHECK(answer_to_idle_fields(both) == "400 invalid_request idle_timeout");
}

TEST_CASE("a network policy with a bad destination, or too many, is refused") {
  const std::string refused = "400 invalid_request network_policy.policy.egress.allow";
  for (const char* destination :
       {R"({"ip": "mirror.test"})", R"({"ip": "203.0.113.0/24"})", R"({"cidr": "203.0.113.0/33"})",
        R"({"domain": "mirror.test:80"})", R"({"domain": "127.1"})",
        R"({"wildcard_domain": "mirror.test"})", R"({"domain": "a.test", "ip": "203.0.113.10"})"}) {
    CAPTURE(destination);
    CHECK(answer_to_network_change(policy_allowing(destination)) == refused);
  }
  const char* mirror = R"({"domain": "mirror.test"})";
  CHECK(answer_to_network_change(policy_allowing(mirror, 1024)) == "accepted");
  CHECK(answer_to_network_change(policy_allowing(mirror, 1025)) == refused);
}

TEST_CASE("a network policy that would not do what it says is refused") {
  const std::vector<std::pair<const char*, std::string>> cases{
      {R"({"egress": {"default_action": "maybe"}})", "egress.default_action"},
      {R"({"egress": {"default_action": "deny", "alow": []}})", "egress.alow"},
      {R"({"egress": {"default_action": "deny"}, "tls_interception": "yes"})", "tls_interception"},
      {R"({"egress": {"default_action": "deny"}, "network_credential_rules": [{}]})",
       "network_credential_rules"}};
  for (const auto& [policy, field] : cases) {
    CHECK(answer_to_network_change(Json::parse(policy)) ==
          "400 invalid_request network_policy.policy." + field);
  }
}

}  // namespace
}  // namespace airlock::testing
