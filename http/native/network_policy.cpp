#include "http/native/network_policy.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>

#include "events/ids.hpp"
#include "http/network_fields.hpp"
#include "service/secrets/secret_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t destinations_max = 1024;
constexpr std::size_t destination_bytes_max = 256;
constexpr std::size_t destination_ports_max = 64;
constexpr std::size_t credential_rules_max = 64;
constexpr std::size_t header_bindings_max = 8;
constexpr std::size_t attached_secrets_max = 32;
constexpr std::size_t narrowings_max = 16;
constexpr std::size_t path_prefix_bytes_max = 1024;
constexpr std::size_t rule_word_bytes_max = 128;
constexpr std::int64_t policy_bandwidth_mbit_max = 1'000'000;

int read_rule_port(const Field& field) { return static_cast<int>(field.integer(1, UINT16_MAX)); }

Destination read_destination(const Field& field) {
  Json::object_t members = field.object();
  members.erase("ports");
  DestinationKind kind{};
  if (members.size() != 1 ||
      !boost::describe::enum_from_string(members.begin()->first.c_str(), kind)) {
    field.refuse("takes objects with one of ip, cidr, domain and wildcard_domain");
  }
  const std::string text = field.part(members.begin()->second).text(destination_bytes_max);
  std::optional<Destination> destination = parse_destination(text);
  if (!destination || destination->kind != kind || !destination->ports.empty()) {
    field.refuse(fmt::format("has '{}', which is not a valid {}", text, name_of(kind)));
  }
  const Field ports = field["ports"];
  for (const Field& port : elements_of(ports, destination_ports_max))
    destination->ports.push_back(read_rule_port(port));
  if (ports && destination->ports.empty()) ports.refuse("is empty; leave it out for all ports");
  return *destination;
}

std::vector<Destination> read_destinations(const Field& list) {
  std::vector<Destination> destinations;
  for (const Field& element : elements_of(list, destinations_max))
    destinations.push_back(read_destination(list.part(element.json())));
  return destinations;
}

Json describe_destinations(const std::vector<Destination>& destinations) {
  Json list = Json::array();
  for (const auto& [kind, value, ports] : destinations) {
    list.push_back({{name_of(kind), value}});
    if (!ports.empty()) list.back()["ports"] = ports;
  }
  return list;
}

std::string read_path_prefix(const Field& field) {
  if (!field) return "";
  std::string path = field.text(path_prefix_bytes_max);
  const auto is_plain = [](unsigned char byte) { return byte > ' ' && byte < 0x7f; };
  const std::string folder = path + '/';
  if (!path.starts_with('/') || !std::ranges::all_of(path, is_plain) ||
      path.find_first_of("?#*\\") != std::string::npos || boost::contains(folder, "/./") ||
      boost::contains(folder, "/../")) {
    field.refuse("must be the start of a path, such as /repos/acme, with no query or pattern");
  }
  while (path.ends_with('/')) path.pop_back();
  return path;
}

// An empty list would narrow nothing, which its sender is unlikely to mean.
std::vector<Field> narrowings_in(const Field& list) {
  if (list && list.array().empty()) list.refuse("may not be empty");
  return elements_of(list, narrowings_max);
}

CredentialRule read_credential_rule(const Field& field) {
  const Field destination = field["destination"];
  CredentialRule rule{field["rule_id"].text(rule_word_bytes_max),
                      read_host(destination["exact_host"]),
                      read_path_prefix(destination["path_prefix"])};
  if (rule.id.empty()) field["rule_id"].refuse("may not be empty");
  if (rule.host.kind == DestinationKind::wildcard_domain || !rule.host.ports.empty())
    destination["exact_host"].refuse("must be one host, with no wildcard or port");
  if (destination["port"]) rule.host.ports = {read_rule_port(destination["port"])};

  const Field methods = field["supported_http_methods"];
  for (const Field& method : elements_of(methods, narrowings_max))
    rule.methods.push_back(method.choice({"GET", "POST", "HEAD"}));
  if (rule.methods.empty()) methods.refuse("needs a method");

  const Field bindings = field["credential_header_bindings"];
  for (const Field& binding : elements_of(bindings, header_bindings_max)) {
    const Field reference = binding["credential_reference_id"];
    HeaderBinding read{read_header_name(binding["header_name"]),
                       boost::to_lower_copy(reference.text(SIZE_MAX))};
    if (!is_id(read.reference, "")) reference.refuse("must be a UUID");
    if (std::ranges::count(rule.bindings, read.header, &HeaderBinding::header) > 0)
      bindings.refuse("names a header twice");
    rule.bindings.push_back(std::move(read));
  }
  if (rule.bindings.empty()) bindings.refuse("needs a binding");
  return rule;
}

Json describe_credential_rule(const CredentialRule& rule) {
  Json described{{"rule_id", rule.id},
                 {"destination", {{"exact_host", rule.host.value}}},
                 {"supported_http_methods", rule.methods}};
  if (!rule.host.ports.empty()) described["destination"]["port"] = rule.host.ports.front();
  if (!rule.path_prefix.empty()) described["destination"]["path_prefix"] = rule.path_prefix;
  for (const auto& [header, reference] : rule.bindings) {
    described["credential_header_bindings"].push_back(
        {{"header_name", header}, {"credential_reference_id", reference}});
  }
  return described;
}

bool is_variable_name(const std::string& name) {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return !name.empty() && name.find_first_of("0123456789") != 0 && std::ranges::all_of(name, fits);
}

AttachedSecret read_attached_secret(const Field& field) {
  AttachedSecret secret{.name = field["name"].text(SIZE_MAX),
                        .path_prefix = read_path_prefix(field["path_prefix"])};
  require_secret_name(secret.name);
  secret.variable = field["variable"] ? field["variable"].text(rule_word_bytes_max) : secret.name;
  if (!is_variable_name(secret.variable)) {
    field["variable"].refuse(
        "needs a name of letters, digits and underscores; on the command line, add ,env=NAME");
  }
  for (const Field& host : narrowings_in(field["hosts"])) secret.hosts.push_back(read_host(host));
  for (const Field& method : narrowings_in(field["methods"])) {
    const Json upper = boost::to_upper_copy(method.text(rule_word_bytes_max));
    secret.methods.push_back(
        method.part(upper).choice({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}));
  }
  return secret;
}

}  // namespace

NetworkPolicy read_network_policy(const Field& field) {
  if (field["version"]) std::ignore = field["version"].choice({"v1"});
  const Field egress = field["egress"];
  const Field interception = field["tls_interception"];
  NetworkPolicy policy{
      .allows_by_default = egress["default_action"].choice({"allow", "deny"}) == "allow",
      .allow = read_destinations(egress["allow"]),
      .deny = read_destinations(egress["deny"]),
      .intercepts_all = interception && interception.choice({"off", "on"}) == "on",
      .interception_exemptions = read_destinations(field["tls_interception_exemptions"])};
  if (const Field limit = field["bandwidth_mbit"])
    policy.bandwidth_mbit = static_cast<int>(limit.integer(1, policy_bandwidth_mbit_max));
  const Field rules = field["network_credential_rules"];
  for (const Field& element : elements_of(rules, credential_rules_max)) {
    if (!policy.intercepts_all) rules.refuse("needs tls_interception to be on");
    CredentialRule rule = read_credential_rule(element);
    if (std::ranges::count(policy.credential_rules, rule.id, &CredentialRule::id) > 0)
      element["rule_id"].refuse("is that of another rule");
    policy.credential_rules.push_back(std::move(rule));
  }
  return policy;
}

Json describe_network_policy(const NetworkPolicy& policy) {
  Json described{{"version", "v1"},
                 {"egress",
                  {{"default_action", policy.allows_by_default ? "allow" : "deny"},
                   {"allow", describe_destinations(policy.allow)},
                   {"deny", describe_destinations(policy.deny)}}}};
  if (policy.intercepts_all) described["tls_interception"] = "on";
  if (const auto& exempt = policy.interception_exemptions; !exempt.empty())
    described["tls_interception_exemptions"] = describe_destinations(exempt);
  for (const CredentialRule& rule : policy.credential_rules)
    described["network_credential_rules"].push_back(describe_credential_rule(rule));
  if (policy.bandwidth_mbit) described["bandwidth_mbit"] = *policy.bandwidth_mbit;
  // Only E2B's API sets the rest.
  if (policy.allow_prevails) described["allow_prevails"] = true;
  if (policy.dns_servers) described["dns_servers"] = *policy.dns_servers;
  if (const std::optional<PrivateNetworkSummary>& summary = policy.private_part) {
    for (const Destination& host : summary->rule_hosts)
      described["header_rule_hosts"].push_back(host.value);
    if (summary->proxy) described["egress_proxy"] = spelling_of(*summary->proxy);
  }
  return described;
}

std::vector<AttachedSecret> read_attached_secrets(const Field& list) {
  std::vector<AttachedSecret> secrets;
  for (const Field& element : elements_of(list, attached_secrets_max)) {
    AttachedSecret secret = read_attached_secret(element);
    for (const AttachedSecret& other : secrets) {
      if (other.variable == secret.variable && !boost::iequals(other.name, secret.name))
        list.refuse("gives the variable " + secret.variable + " to two secrets");
    }
    secrets.push_back(std::move(secret));
  }
  return secrets;
}

Json describe_attached_secrets(const std::vector<AttachedSecret>& secrets) {
  Json list = Json::array();
  for (const AttachedSecret& secret : secrets) {
    Json described{{"name", secret.name}, {"variable", secret.variable}};
    for (const Destination& host : secret.hosts) described["hosts"].push_back(spelling_of(host));
    if (!secret.path_prefix.empty()) described["path_prefix"] = secret.path_prefix;
    if (!secret.methods.empty()) described["methods"] = secret.methods;
    list.push_back(std::move(described));
  }
  return list;
}

std::vector<EgressProfile> read_egress_profiles(const std::string& text) {
  const Json json = text.empty() ? Json::object() : Json::parse(text, nullptr, false);
  const Field field(json, "--egress-profiles");
  if (!json.is_object()) field.refuse("must be a JSON object");
  std::vector<EgressProfile> profiles;
  for (const auto& [name, value] : field.object()) {
    const Field profile = field[name.c_str()];
    if (name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      profile.refuse("needs a name of small letters, digits and dashes");
    }
    for (const auto& [key, member] : profile.object()) {
      if (key != "default" && key != "allow" && key != "tls_interception_exemptions")
        profile[key.c_str()].refuse("is not known to this server");
    }
    const auto read_exact = [](const Field& list) {
      std::vector<Destination> read = read_destinations(list);
      if (std::ranges::count(read, DestinationKind::wildcard_domain, &Destination::kind) > 0)
        list.refuse("may have no wildcard");
      return read;
    };
    std::ignore = profile["allow"].array();
    profiles.push_back({name, profile["default"] && profile["default"].boolean(),
                        read_exact(profile["allow"]),
                        read_exact(profile["tls_interception_exemptions"])});
  }
  return profiles;
}

}  // namespace airlock::http::native
