// What clients and guests ask of the server.

#include <cassert>

#include "base/crypto.hpp"
#include "base/untrusted_json.hpp"
#include "events/ids.hpp"
#include "http/e2b/connect.hpp"
#include "http/e2b/names.hpp"
#include "http/e2b/network_settings.hpp"
#include "http/e2b/private_network.hpp"
#include "http/e2b/sandbox_settings.hpp"
#include "http/e2b/template_plan.hpp"
#include "http/native/build_request.hpp"
#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/native/route_input.hpp"
#include "http/ports/port_headers.hpp"
#include "http/ports/port_pass.hpp"
#include "http/route_table.hpp"
#include "http/transport/byte_range.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/target.hpp"
#include "images/templates.hpp"
#include "network/dns/dns_message.hpp"
#include "network/egress_rules.hpp"
#include "network/tcp/greeting.hpp"
#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/issuer.hpp"

namespace airlock::fuzzing {
namespace {

void as_create(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  assert(Json::parse(text) == json);
  const http::Field body(json);
  http::read_environment(body["env"]);
  http::read_metadata(body["metadata"]);
  http::native::read_initial_policy(body);
  SandboxSpec spec;
  http::e2b::read_lifecycle(body, spec);
  http::e2b::read_machine_size(body);
  http::e2b::read_ingress(body["network"]);
  http::e2b::read_private_network(body["network"]);
  http::native::read_attached_secrets(body["secrets"]);
}

void as_network_policy(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  const NetworkPolicy policy = http::native::read_network_policy(http::Field(json));
  const Json described = http::native::describe_network_policy(policy);
  assert(http::native::read_network_policy(http::Field(described)) == policy);
  std::ignore =
      EgressRules(policy).permission(*parse_address("203.0.113.1"), 443, "a.example.org", {});
}

void as_build(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  http::native::read_build_request(http::Field(json));
}

void as_e2b_build(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  http::e2b::read_template_plan(http::Field(json));
}

/// The method, the target, the body, and then the names and values of headers.
void as_request(const std::string& input) {
  std::string_view rest = input;
  http::Request request{
      .method = take_piece(rest), .target = take_piece(rest), .body = take_piece(rest)};
  while (!rest.empty()) {
    const std::string name = take_piece(rest);
    request.headers[name] = take_piece(rest);
  }
  http::names_media_type(request, "accept", "text/event-stream");
  http::bearer_token(request);
  http::preferred_wait(request);
  http::parse_range(request.header("range").value_or(""));
  http::e2b::deadline_of(request);
  if (!http::parse_target(request.target, request)) return;
  const http::Match match = http::match_request(request, "localhost");
  std::ignore = match.routing_id(request);
  if (match.route == nullptr || !is_native(match.dialect)) return;
  http::native::require_known_input(*match.route, request);
  http::native::require_known_keys(*match.route, parse_untrusted_json(request.body));
}

/// The server's token stands between two texts, and must not reach a guest.
void as_header_for_guest(const std::string& input) {
  testing::Issuer issuer;
  const http::Credentials& credentials = issuer.credentials;
  const std::string token = "alk_" + issuer.add(to_hex(sha256("secret"))).id;
  if (input.find(token) != std::string::npos) return;
  std::string_view rest = input;
  const std::string name = take_piece(rest);
  const std::string before = take_piece(rest);
  http::Headers headers{{name, before + token + std::string(rest)}};
  const http::Request request;
  const http::PortAddress address;
  forwarding_to(credentials, request, address, 80).revise_request(headers);
  for (const auto& header : headers) assert(header.second.find(token) == std::string::npos);
}

void as_value(const std::string& text) {
  assert(http::parse_duration(text).value_or(Duration(1)) > Duration::zero());
  if (const auto bytes = from_base64(text)) assert(to_base64(*bytes).size() == text.size());
  if (const auto bytes = from_hex(text)) assert(to_hex(*bytes) == http::in_lower_case(text));
  if (is_id(text, id_prefix::sandbox)) {
    assert(http::e2b::core_sandbox_id(hex_digits_of(text)) == text);
  }
  assert(text.starts_with(TemplateReference::parse(text).name));
  http::e2b::TemplateName::parse(text);
}

void as_metadata_filter(const std::string& text) { http::e2b::read_metadata_filter(text); }

void as_dns_query(const std::string& packet) {
  const std::optional<net::DnsQuery> query = net::parse_dns_query(packet);
  if (!query) throw Failure(Errc::invalid_request, "it is no query");
  assert(dns_answer(*query, net::DnsStatus::found).size() <= packet.size());
  assert(relayed_dns_answer(*query, packet).size() <= packet.size());
}

void as_greeting(const std::string& bytes) {
  const net::Greeting greeting = net::classify_greeting(bytes);
  assert(greeting.name.empty() || parse_host_name(greeting.name) == greeting.name);
}

void as_token(const std::string& text) {
  testing::Issuer issuer;
  issuer.add(to_hex(sha256("secret")));
  assert(issuer.credentials.source_of_attachment(text, "proc") == nullptr);
  assert(issuer.credentials.source_of(http::Handle::access, "sbx", text) == nullptr);
  assert(!issuer.credentials.appear_in(text));
  const http::Request request{.headers = {{"cookie", text}}};
  assert(http::source_of_pass(issuer.credentials, request, OpenPort{}) == nullptr);
}

std::string strangers_token() {
  testing::Issuer issuer("another key");
  return issuer.credentials.attachment_token("proc", issuer.add(to_hex(sha256("secret")))).text;
}

void as_cursor(const std::string& text) {
  const testing::Issuer issuer;
  const http::Credentials& credentials = issuer.credentials;
  assert(credentials.cursor("list", credentials.read_cursor("list", text)) == text);
}

}  // namespace

std::vector<Parser> parsers() {
  using namespace std::string_literals;
  const std::string digits(32, 'a');
  const std::string id = http::e2b::core_sandbox_id(digits);
  return {
      {"create",
       as_create,
       {R"({"env":{"A":"b"},"metadata":{"a":"b"},"idle_timeout":"1m","idle_action":"delete"})",
        R"({"auto_lifecycle":{"wake":{"on":["access"]},"condition_sets":{"access_idle":{"kind":)"
        R"("inactivity"}},"stages":[{"condition_set":"access_idle","at":"1m","action":"pause"}]}})",
        R"({"timeout":5,"autoPause":true,"autoResume":{"enabled":true},"cpuCount":1,)"
        R"("network":{"maskRequestHost":"a:${PORT}"}})"}},
      {"network policy",
       as_network_policy,
       {R"({"version":"v1","egress":{"default_action":"deny","allow":[{"cidr":"10.0.0.0/8"},)"
        R"({"wildcard_domain":"*.example.org"}],"deny":[{"ip":"::1"},{"domain":"a.b"}]}})"}},
      {"build",
       as_build,
       {R"({"recipe":{"origin":{"from_template":{"base":"a:b"}},"build_config":{"memory_bytes":1},)"
        R"("steps":[{"run":{"command":"a"}},{"env":{"vars":{"A":"b"}}},{"copy":{"dest":"/a",)"
        R"("inline_bytes_base64":"YQ=="}},{"package_install":{"manager":"apt","packages":["a"]}},)"
        R"({"set_runtime":{"applications":[{"command":"a"}]}}]},"publish_tags":["a"]})",
        R"({"dockerfile":{"text":"FROM a"},"registry":{"username":"a","mirrors":["b"]},)"
        R"("start":{"command":"a","ready_timeout_seconds":1}})"}},
      {"E2B's build",
       as_e2b_build,
       {R"({"fromImage":"a","fromImageRegistry":{"type":"registry","username":"a","password":"b"},)"
        R"("steps":[{"type":"COPY","args":["a/*","b","c","644"],"filesHash":"h"},{"type":"ENV",)"
        R"("args":["A","\\$\""]},{"type":"RUN","args":["a"]}],"startCmd":"a"})"}},
      {"request",
       as_request,
       {join_pieces({"POST", "/v1/sandboxes/" + id + ":fork", R"({"count":2})", "prefer", "wait=5",
                     "authorization", "Bearer a", "accept", "a/b; q=1, text/event-stream"}),
        join_pieces({"GET", "/v1/sandboxes?limit=%31", "{}", "range", "bytes=1-2"}),
        join_pieces({"GET", "/api/v1/sandboxes/" + id + "/ports/80/proxy/a?b"}),
        join_pieces({"POST", "/a/b", "", "host", "49983-" + digits + ".localhost:80",
                     "connect-timeout-ms", "5"})}},
      {"header for a guest", as_header_for_guest, {join_pieces({"cookie", "a=b; c=", "; d=e"})}},
      {"value", as_value, {"1.5h", "a:b", digits, id}},
      {"metadata filter", as_metadata_filter, {"a%2520b=c%253D&d="}},
      {"greeting",
       as_greeting,
       {"GET / HTTP/1.1\r\nHost: a.org\r\n\r\n", "\x16\3\1\0\x30\1\0\0\x2c\3\3"s}},
      {"DNS query", as_dns_query, {"ab\1\0\0\1\0\0\0\0\0\0\1a\3org\0\0\1\0\1"s}},
      {"token", as_token, {strangers_token(), "a=b; airlock_pass=" + strangers_token()}},
      {"cursor", as_cursor, {testing::Issuer().credentials.cursor("list", "place")}}};
}

}  // namespace airlock::fuzzing
