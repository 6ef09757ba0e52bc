// What clients send. Bad input may only ever be refused with a Failure.

#include <cassert>

#include "events/ids.hpp"
#include "events/support/crypto.hpp"
#include "events/support/untrusted_json.hpp"
#include "http/byte_range.hpp"
#include "http/native/build_request.hpp"
#include "http/native/idle_policy.hpp"
#include "http/native/network_policy.hpp"
#include "http/port_address.hpp"
#include "http/route_pattern.hpp"
#include "http/syntax.hpp"
#include "http/target.hpp"
#include "images/templates.hpp"
#include "network/dns_message.hpp"
#include "tests/support/issuer.hpp"

namespace airlock::fuzzing {
namespace {

void as_body(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  const http::Field body(json);
  http::read_environment(body["env"]);
  http::read_metadata(body["metadata"]);
  http::native::read_initial_policy(body);
  http::native::read_network_policy(body);
}

void as_build(const std::string& text) {
  const Json json = parse_untrusted_json(text);
  http::native::read_build_request(http::Field(json));
}

void as_headers(const std::string& text) {
  http::Request request{.headers = {{"accept", text}, {"authorization", text}, {"prefer", text}}};
  http::names_media_type(request, "accept", "text/event-stream");
  http::bearer_token(request);
  http::preferred_wait(request);
  http::parse_range(text);
  request.headers["host"] = request.target = text;
  if (http::parse_target(text, request)) {
    std::ignore = http::RoutePattern("/a/{id}:b").match(request.path);
    http::query_names(text);
  }
  http::find_port_address(request, "localhost");
}

void as_value(const std::string& text) {
  assert(http::parse_duration(text).value_or(Duration(1)) > Duration::zero());
  if (const auto bytes = from_base64(text)) assert(to_base64(*bytes).size() == text.size());
  if (const auto query = parse_dns_query(text))
    assert(dns_answer(*query, DnsStatus::found).size() <= text.size());
  if (is_id(text, id_prefix::sandbox)) assert(hex_digits_of(text).size() == 32);
  assert(text.starts_with(TemplateReference::parse(text).name));
}

void as_token(const std::string& text) {
  std::ignore = testing::Issuer().credentials.require_attachment(text, "proc");
  assert(false && "a token was guessed");
}

void as_cursor(const std::string& text) {
  const testing::Issuer issuer;
  const http::Credentials& credentials = issuer.credentials;
  assert(credentials.cursor("list", credentials.read_cursor("list", text)) == text);
}

}  // namespace
}  // namespace airlock::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace airlock::fuzzing;
  const std::string text(data, data + size);
  for (const auto read : {as_body, as_build, as_headers, as_value, as_token, as_cursor}) {
    try {
      read(text);
    } catch (const airlock::Failure&) {
      continue;
    }
  }
  return 0;
}
