#include "actors/rules/credential_rules.hpp"

#include <fmt/format.h>

#include "tests/support/catch.hpp"

#include "actors/rules/shared_rules.hpp"
#include "actors/runners/vault.hpp"
#include "http/e2b/private_network.hpp"
#include "http/native/network_policy.hpp"

namespace airlock::testing {
namespace {

using Lines = std::vector<std::string>;

constexpr const char* a_reference = "00000000-0000-7000-8000-000000000001";

std::vector<Destination> hosts_from(const Lines& texts) {
  std::vector<Destination> hosts;
  for (const std::string& text : texts) hosts.push_back(parse_destination(text).value());
  return hosts;
}

/// A vault, and the secrets of its tenant `red`.
struct RedVault {
  Secret set(const std::string& name, const Lines& hosts, const std::string& value = "v4lue",
             bool is_randomized = false) {
    Secret secret{
        .tenant = "red",
        .name = name,
        .public_id = "sec_" + name,
        .is_randomized = is_randomized,
        .current = {1, "first", {hosts_from(hosts), hosts.empty() ? "" : "authorization"}},
        .references = {{a_reference}}};
    secret.sealed = vault.seal(secret, value, Json::object());
    vault.remember(secret);
    return secret;
  }

  [[nodiscard]] const TenantSecrets& all() const { return vault.secrets_of("red"); }

  SecretStore files{"/nonexistent"};
  Vault vault{"the server's key", files};
};

NetworkGrant attaching(const std::string& json) {
  const Json list = Json::array({Json::parse(json)});
  return {.attached = http::native::read_attached_secrets(http::Field(list, "secrets"))};
}

Json space_policy(const char* host, const char* header = "Authorization") {
  Json policy = Json::parse(R"({"version": "v1", "tls_interception": "on",
      "egress": {"default_action": "deny", "allow": [], "deny": []},
      "network_credential_rules": [{"rule_id": "r", "supported_http_methods": ["GET"]}]})");
  Json& rule = policy["network_credential_rules"][0];
  rule["destination"] = {{"exact_host", host}, {"path_prefix", "/v1"}};
  rule["credential_header_bindings"][0] = {{"header_name", header},
                                           {"credential_reference_id", a_reference}};
  return policy;
}

NetworkGrant grant_from(const Json& policy) {
  return {http::native::read_network_policy(http::Field(policy))};
}

/// Takes each host's headers, as a list of one rule.
PrivateNetwork e2b_rules(const std::map<std::string, std::map<std::string, std::string>>& all) {
  Json network;
  for (const auto& [host, headers] : all)
    network["rules"][host][0]["transform"]["headers"] = headers;
  return http::e2b::read_private_network(http::Field(network));
}

Lines lines_of(const GatewayConfig& config) {
  Lines lines;
  for (const Credential& one : config.credentials) {
    std::string line = spelling_of(one.host) + one.path_prefix;
    for (const Destination& other : one.except_hosts) line += " but " + other.value;
    lines.push_back(fmt::format("{} {}={}", line, one.header, one.value));
  }
  return lines;
}

TEST_CASE("an attached secret goes to the hosts that both it and its rule name") {
  struct Row {
    Lines bound;
    const char* narrowed;
    Lines reached;
    bool is_accepted;
  };
  const Row rows[] = {
      {{"a.test", "b.test:8443"}, "null", {"a.test", "b.test:8443"}, true},
      {{"a.test", "b.test"}, R"(["B.test."])", {"b.test"}, true},
      {{"a.test"}, R"(["a.test:443"])", {"a.test:443"}, true},
      {{"a.test:443"}, R"(["a.test"])", {"a.test:443"}, true},
      {{"*.a.test"}, R"(["x.a.test", "*.y.a.test"])", {"x.a.test", "*.y.a.test"}, true},
      {{"203.0.113.1"}, R"(["203.0.113.1:443"])", {"203.0.113.1:443"}, true},
      {{"a.test:443"}, R"(["a.test:444"])", {}, false},
      {{"a.test"}, R"(["b.test"])", {}, false},
      {{"*.a.test"}, R"(["a.test"])", {}, false},
      {{"*.a.test"}, R"(["nota.test"])", {}, false},
      {{"x.a.test"}, R"(["*.a.test"])", {"x.a.test"}, false},
      {{}, "null", {}, false},
      {{}, R"(["a.test"])", {}, false},
  };
  for (const Row& row : rows) {
    CAPTURE(row.bound, row.narrowed);
    RedVault red;
    red.set("TOKEN", row.bound);
    const NetworkGrant grant =
        attaching(fmt::format(R"({{"name": "token", "hosts": {}}})", row.narrowed));
    const GatewayConfig config = resolve_gateway(grant, nullptr, red.all());
    std::vector<Destination> given;
    std::ranges::transform(config.credentials, std::back_inserter(given), &Credential::host);
    CHECK(given == hosts_from(row.reached));
    CHECK(config.policy.allow == hosts_from(row.reached));
    const auto checked = attempt([&] { return require_resolvable(grant, {}, red.all()), Done{}; });
    CHECK((checked.error() == nullptr) == row.is_accepted);
  }
}

TEST_CASE("an attached secret is substituted, and follows each change") {
  RedVault red;
  NetworkGrant grant = attaching(R"({"name": "T", "path_prefix": "/a/", "methods": ["get"]})");
  grant.policy.allow = hosts_from({"own.test"});
  const auto resolved = [&] { return resolve_gateway(grant, nullptr, red.all()); };
  CHECK_THROWS_WITH(require_resolvable(grant, {}, red.all()), ContainsSubstring("no secret T"));

  red.set("T", {"a.test"}, "Bearer first-value");
  const Credential expected{"T",
                            hosts_from({"a.test"})[0],
                            {},
                            "/a",
                            {"GET"},
                            "authorization",
                            Injection::substitute,
                            placeholder_of("red", "t"),
                            "Bearer first-value",
                            {"Bearer first-value", "first-value"}};
  CHECK(resolved().credentials == std::vector{expected});
  CHECK(resolved().policy.allow == hosts_from({"own.test", "a.test"}));
  CHECK(resolve_gateway(grant, nullptr, red.vault.secrets_of("blue")).credentials.empty());
  CHECK(placeholder_of("blue", "t") != expected.marker);

  const Secret moved = red.set("T", {"b.test"}, "second");
  CHECK(lines_of(resolved()) == Lines{"b.test/a authorization=second"});
  grant.policy.allow_prevails = true;
  CHECK(resolved().policy.allow == hosts_from({"own.test"}));
  red.vault.remember(moved.deleted());
  CHECK_FALSE(resolved().intercepts());
}

TEST_CASE("a sealed value opens only with its own key, tenant, name and binding") {
  RedVault red;
  const Secret secret = red.set("T", {"a.test"});
  const auto value_in = [](Vault& vault, const Secret& state) {
    vault.remember(state);
    return secret_named(vault.secrets_of(state.tenant), state.name)->value;
  };
  CHECK(value_in(red.vault, secret) == "v4lue");
  const std::vector<std::function<void(Secret&)>> changes{
      [](Secret& one) { one.tenant = "blue"; },
      [](Secret& one) { one.name = "U"; },
      [](Secret& one) { one.current.id = "second"; },
      [](Secret& one) { one.current.binding.header = "cookie"; },
      [](Secret& one) { one.current.binding.hosts = hosts_from({"b.test"}); },
      [](Secret& one) { one.current.binding.hosts.clear(); },
      [](Secret& one) { one.sealed[20] = one.sealed[20] == 'A' ? 'B' : 'A'; },
      [](Secret& one) { one.sealed.clear(); }};
  for (const auto& change : changes) {
    Secret changed = secret;
    change(changed);
    CHECK_FALSE(value_in(red.vault, changed).has_value());
  }
  Vault other("another key", red.files);
  CHECK_FALSE(value_in(other, secret).has_value());
}

TEST_CASE("a secret's events lead to its state, and leave its value out") {
  RedVault red;
  const Secret first = red.set("T", {"a.test"});
  Secret second = first;
  second.current.id = "second";
  second.references = {{"another"}};
  Secret remade = second;
  remade.public_id = "sec_new";
  Secret folded;
  Secret before;
  for (Secret after : {first, second, remade, remade.deleted(), first}) {
    for (const auto& change : changes_between(before, after, {})) {
      for (const Secret::Fact& fact : change.facts) evolve(folded, fact, {});
    }
    before = after;
    after.sealed.clear();
    after.changed_at = Instant{};
    CHECK(Json(folded) == Json(after));
    CHECK(changes_between(before, before, {}).empty());
  }
}

TEST_CASE("a credential rule is held to the binding of the secret behind it") {
  RedVault red;
  const NetworkGrant grant = grant_from(space_policy("a.test"));
  const auto check = [&](const NetworkGrant& one) { require_resolvable(one, {}, red.all()); };
  CHECK_THROWS_WITH(check(grant), ContainsSubstring("no credential reference"));

  red.set("T", {"*.test:443"});
  CHECK_NOTHROW(check(grant));
  const GatewayConfig config = resolve_gateway(grant, nullptr, red.all());
  CHECK(lines_of(config) == Lines{"a.test:443/v1 authorization=v4lue"});
  CHECK(config.credentials.at(0).injection == Injection::overwrite);
  CHECK(config.policy.allow.empty());
  CHECK_THROWS_WITH(check(grant_from(space_policy("a.example"))), ContainsSubstring("widen"));
  CHECK_THROWS_WITH(check(grant_from(space_policy("a.test", "X-Key"))), ContainsSubstring("widen"));

  NetworkGrant exempting = grant;
  exempting.profiles = {{.interception_exemptions = hosts_from({"a.test"})}};
  CHECK_THROWS_WITH(check(exempting), ContainsSubstring("a.test is exempt"));

  for (const Lines& hosts : {Lines{"b.test"}, Lines{}}) {
    red.set("T", hosts);
    CHECK(resolve_gateway(grant, nullptr, red.all()).credentials.empty());
  }
}

TEST_CASE("a native policy is described as it was given, and bad rules are refused") {
  Json policy = space_policy("a.test", "authorization");
  policy["bandwidth_mbit"] = 5;
  policy["egress"]["allow"] = Json::parse(R"([{"cidr": "2001:db8::/32", "ports": [22, 443]}])");
  policy["tls_interception_exemptions"] = Json::parse(R"([{"wildcard_domain": "*.b.test"}])");
  CHECK(http::native::describe_network_policy(grant_from(policy).policy) == policy);

  const std::string rule = "/network_credential_rules/0/";
  const std::vector<std::pair<std::string, Json>> faults{
      {"/tls_interception", "off"},
      {"/bandwidth_mbit", 0},
      {"/egress/allow/0/ports", Json::array()},
      {"/egress/allow/0/ports/0", 65536},
      {"/network_credential_rules/1", policy["network_credential_rules"][0]},
      {rule + "destination/exact_host", "*.a.test"},
      {rule + "destination/path_prefix", "v1"},
      {rule + "destination/path_prefix", "/v1/../admin"},
      {rule + "destination/path_prefix", "/v1/*"},
      {rule + "supported_http_methods", Json::array()},
      {rule + "supported_http_methods/0", "DELETE"},
      {rule + "credential_header_bindings/0/header_name", "Host"},
      {rule + "credential_header_bindings/0/header_name", "A: b"},
      {rule + "credential_header_bindings/0/credential_reference_id", "x"}};
  for (const auto& fault : faults) {
    CAPTURE(fault.first, fault.second.dump());
    Json changed = policy;
    changed[Json::json_pointer(fault.first)] = fault.second;
    CHECK_THROWS_AS(grant_from(changed), Failure);
  }
}

TEST_CASE("of E2B's rules, the most exact one alone applies") {
  const PrivateNetwork settings = e2b_rules({{"*.test", {{"A", "wide"}}},
                                             {"*.b.test", {{"B", " narrow\t"}}},
                                             {"X.b.test", {{"C", "exact"}}},
                                             {"plain.test", {}}});
  const GatewayConfig config = resolve_gateway({}, &settings, {});
  CHECK(lines_of(config) == Lines{"*.b.test but x.b.test b=narrow",
                                  "*.test but *.b.test but x.b.test but plain.test a=wide",
                                  "x.b.test c=exact"});
  CHECK(config.credentials.at(0).secrets.empty());
  CHECK(config.policy.allow.empty());
}

TEST_CASE("E2B's placeholders are filled in, within a secret's binding") {
  RedVault red;
  red.set("free", {}, "one");
  red.set("BOUND", {"a.test"}, "two");
  red.set("hidden", {}, "three", true);
  const std::string random = secret_named(red.all(), "hidden")->e2b_placeholder;
  const auto resolved = [&](const char* host, const char* header, const std::string& value) {
    const PrivateNetwork settings = e2b_rules({{host, {{header, value}}}});
    return resolve_gateway({}, &settings, red.all());
  };
  CHECK(lines_of(resolved("b.test", "K", "<${e2b.secrets.Free}|${e2b.secrets.free}>")) ==
        Lines{"b.test k=<one|one>"});
  CHECK(lines_of(resolved("*.test", "Authorization", "${e2b.secrets.free}${e2b.secrets.bound}")) ==
        Lines{"a.test authorization=onetwo"});
  CHECK(resolved("b.test", "Authorization", "${e2b.secrets.bound}").credentials.empty());
  CHECK(resolved("a.test", "K", "${e2b.secrets.bound}").credentials.empty());
  CHECK(resolved("a.test", "K", "${e2b.secrets.absent}").credentials.empty());
  CHECK(resolved("a.test", "K", "${e2b.secrets.hidden}").credentials.empty());

  const Credential exchanged = resolved("a.test", "K", "Key " + random).credentials.at(0);
  CHECK(exchanged.injection == Injection::exchange);
  CHECK(Lines{exchanged.marker, exchanged.value} == Lines{"Key " + random, "Key three"});
  CHECK(exchanged.secrets == Lines{"three"});

  const PrivateNetwork widening = e2b_rules({{"b.test", {{"K", "${e2b.secrets.bound}"}}}});
  CHECK_THROWS_WITH(require_resolvable({}, &widening, red.all()), ContainsSubstring("widen"));
}

TEST_CASE("E2B's rules and proxies that cannot work are refused") {
  for (
      const char* text : {
          R"({"rules": {"*": []}})",
          R"({"rules": {"a.test": [], "A.test": []}})",
          R"({"rules": {"a.test": [{"transform": {"headers": {"A": "b\r\nC: d"}}}]}})",
          R"({"rules": {"a.test": [{"transform": {"headers": {"Content-Length": "1"}}}]}})",
          R"({"rules": {"a.test": [{"transform": {"headers": {"A": "${e2b.secrets.b"}}}]}})",
          R"({"rules": {"a.test": [{"transform": {"headers": {"A": "${e2b.identity.t.a}"}}}]}})",
          R"({"rules": {"a.b": [{"transform": {"headers": {"A": "${e2b.secrets.v2.1}", "a": ""}}}]}})",
          R"({"egressProxy": {"address": "a.test"}})",
          R"({"egressProxy": {"address": "a.test:1", "password": "b"}})",
          R"({"egressProxy": {"address": "a.test:1", "tls": {"enabled": false, "caCert": "b"}}})",
          R"({"egressProxy": {"address": "a.test:1", "tls": {"enabled": true, "caCert": "b"}}})",
      }) {
    CAPTURE(text);
    const Json network = Json::parse(text);
    CHECK_THROWS_AS(http::e2b::read_private_network(http::Field(network)), Failure);
  }
}

TEST_CASE("a gateway refuses everything while its private settings are unknown") {
  const NetworkGrant grant{{.allows_by_default = true, .private_part = PrivateNetworkSummary{"n"}}};
  const PrivateNetwork settings{.proxy = SocksProxy{"a.test", 1080}};
  CHECK(resolve_gateway(grant, nullptr, {}).refuses_all);
  CHECK(resolve_gateway(grant, &settings, {}) == GatewayConfig{grant.policy, {}, settings.proxy});
}

}  // namespace
}  // namespace airlock::testing
