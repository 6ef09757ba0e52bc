#include "http/e2b/private_network.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <boost/algorithm/string.hpp>

#include "events/network_policy.hpp"
#include "http/e2b/call.hpp"
#include "http/e2b/errors.hpp"
#include "http/network_fields.hpp"

namespace airlock::http::e2b {
namespace {

constexpr std::size_t rule_hosts_max = 128;
constexpr std::size_t rules_per_host_max = 32;
constexpr std::size_t rule_headers_max = 256;  // Of all hosts together.
constexpr std::size_t rule_value_bytes_max = 8192;
constexpr std::size_t placeholders_per_value_max = 4;
constexpr std::size_t socks_field_bytes_max = 255;
constexpr std::size_t proxy_authorities_bytes_max = 8192;

bool is_randomized_value(const std::string& value) {
  return boost::contains(value, e2b_randomized_start);
}

std::string read_rule_value(const Field& field) {
  std::string value =
      boost::trim_copy_if(field.text(rule_value_bytes_max), boost::is_any_of(" \t"));
  const auto is_control = [](unsigned char byte) {
    return (byte < ' ' && byte != '\t') || byte == 0x7f;
  };
  if (std::ranges::any_of(value, is_control)) field.refuse("may have no control character");
  if (boost::contains(value, "${e2b.identity.")) throw unsupported("Workload identity is");
  std::size_t count = 0;
  for (std::size_t at = value.find(e2b_placeholder_start); at != std::string::npos;
       at = value.find(e2b_placeholder_start, at + 1)) {
    if (value.find('}', at) == std::string::npos) field.refuse("has a placeholder with no end");
    if (++count > placeholders_per_value_max) field.refuse("may have 4 placeholders in a value");
  }
  return value;
}

HeaderRules read_header_rules(const Field& key, const Field& list) {
  HeaderRules rules{read_host(key)};
  if (!rules.host.is_name() || !rules.host.ports.empty())
    key.refuse("takes only domains and *.domains as its keys");
  std::map<std::string, bool> randomized;  // By header.
  for (const Field& rule : elements_of(list, rules_per_host_max)) {
    refuse_other_members(rule, {"transform"});
    refuse_other_members(rule["transform"], {"headers"});
    auto& transform = rules.transforms.emplace_back();
    const Field headers = rule["transform"]["headers"];
    if (!headers) continue;
    for (const auto& [name, given] : headers.object()) {
      const Json spelled = name;
      const std::string value = transform[boost::trim_copy(name)] =
          read_rule_value(headers.part(given));
      const auto [known, is_new] =
          randomized.emplace(read_header_name(headers.part(spelled)), is_randomized_value(value));
      if (!is_new && (known->second || is_randomized_value(value)))
        headers.refuse("repeats a header that has a randomized placeholder");
    }
  }
  return rules;
}

bool has_certificate(const std::string& pem) {
  const std::unique_ptr<BIO, int (*)(BIO*)> text(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  // With no password at all, OpenSSL would ask for one at the server's terminal.
  std::string password;
  const std::unique_ptr<X509, void (*)(X509*)> first(
      PEM_read_bio_X509(text.get(), nullptr, nullptr, password.data()), X509_free);
  ERR_clear_error();
  return first != nullptr;
}

SocksProxy read_egress_proxy(const Field& field) {
  const auto text = [](const Field& part, std::size_t bytes_max = socks_field_bytes_max) {
    return part ? part.text(bytes_max) : "";
  };
  const Field tls = field["tls"];
  refuse_other_members(field, {"address", "username", "password", "tls"});
  refuse_other_members(tls, {"enabled", "serverName", "caCert"});
  const Destination address = read_host(field["address"]);
  if (address.kind == DestinationKind::wildcard_domain || address.ports.empty())
    field["address"].refuse("must be HOST:PORT");
  SocksProxy proxy{address.value,
                   address.ports.front(),
                   text(field["username"]),
                   text(field["password"]),
                   tls && tls["enabled"].boolean(),
                   text(tls["serverName"]),
                   text(tls["caCert"], proxy_authorities_bytes_max)};
  if (proxy.username.empty() && !proxy.password.empty())
    field["password"].refuse("needs a username");
  if (!proxy.uses_tls && !(proxy.server_name + proxy.authorities).empty())
    tls.refuse("takes no other field unless it is enabled");
  if (!proxy.server_name.empty()) proxy.server_name = read_host(tls["serverName"]).value;
  if (!proxy.authorities.empty() && !has_certificate(proxy.authorities))
    tls["caCert"].refuse("must hold certificates in PEM");
  return proxy;
}

Json describe_egress_proxy(const SocksProxy& proxy) {
  Json described{{"address", spelling_of({.value = proxy.host, .ports = {proxy.port}})}};
  if (!proxy.username.empty()) described["username"] = proxy.username;
  if (proxy.uses_tls) described["tls"]["enabled"] = true;
  if (!proxy.server_name.empty()) described["tls"]["serverName"] = proxy.server_name;
  return described;
}

}  // namespace

PrivateNetwork read_private_network(const Field& network) {
  PrivateNetwork settings;
  if (const Field proxy = network["egressProxy"]) settings.proxy = read_egress_proxy(proxy);
  const Field all = network["rules"];
  if (!all) return settings;
  if (all.object().size() > rule_hosts_max)
    all.refuse(fmt::format("may have at most {} domains", rule_hosts_max));
  std::size_t headers = 0;
  for (const auto& [host, list] : all.object()) {
    const Json key = host;
    HeaderRules rules = read_header_rules(all.part(key), all.part(list));
    if (std::ranges::count(settings.rules, rules.host, &HeaderRules::host) > 0)
      all.refuse("has " + rules.host.value + " twice");
    for (const auto& transform : rules.transforms) headers += transform.size();
    settings.rules.push_back(std::move(rules));
  }
  if (headers > rule_headers_max)
    all.refuse(fmt::format("may set at most {} headers", rule_headers_max));
  return settings;
}

Json describe_private_network(const PrivateNetwork& settings, bool shows_headers) {
  Json described = Json::object();
  if (settings.proxy) described["egressProxy"] = describe_egress_proxy(*settings.proxy);
  for (const auto& [host, transforms] : settings.rules) {
    Json& list = described["rules"][host.value] = Json::array();
    for (std::map<std::string, std::string> headers : transforms) {
      std::erase_if(headers, [&](const auto& header) {
        return !shows_headers || is_randomized_value(header.second);
      });
      list.push_back({{"transform", {{"headers", headers}}}});
    }
  }
  return described;
}

}  // namespace airlock::http::e2b
