#include "http/e2b/network_settings.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "events/destination.hpp"
#include "http/network_fields.hpp"

namespace airlock::http::e2b {
namespace {

constexpr const char* all_addresses = "0.0.0.0/0";
constexpr std::size_t egress_entries_max = 1024;
constexpr std::size_t egress_entry_bytes_max = 256;
constexpr std::size_t dns_servers_max = 10;

bool is_name(const Destination& destination) {
  return destination.kind == DestinationKind::domain ||
         destination.kind == DestinationKind::wildcard_domain;
}

std::vector<Destination> read_egress_list(const Field& list) {
  if (!list) return {};
  if (list.array().size() > egress_entries_max) {
    list.refuse(fmt::format("may have at most {} entries", egress_entries_max));
  }
  std::vector<Destination> destinations;
  for (const Json& element : list.array()) {
    const std::string text = list.part(element).text(egress_entry_bytes_max);
    const std::optional<Destination> destination = parse_destination(text);
    if (!destination) {
      list.refuse(fmt::format("has '{}', which is not an address, a CIDR range or a domain", text));
    }
    destinations.push_back(*destination);
  }
  return destinations;
}

std::vector<std::string> read_dns_servers(const Field& list) {
  std::vector<std::string> servers;
  for (const Field& element : elements_of(list, dns_servers_max)) {
    const std::optional<Destination> server =
        parse_destination(element.text(egress_entry_bytes_max));
    if (!server || server->kind != DestinationKind::ip ||
        spelling_of(*server).find(':') != std::string::npos) {
      element.refuse("must be an IPv4 address");
    }
    servers.push_back(server->value);
  }
  return servers;
}

Json values_of(const std::vector<Destination>& destinations) {
  Json values = Json::array();
  for (const Destination& destination : destinations) values.push_back(spelling_of(destination));
  return values;
}

}  // namespace

NetworkPolicy read_egress(const Call& call, const Field& network, const Field& allows_internet) {
  NetworkPolicy policy{.allow = read_egress_list(network["allowOut"]),
                       .deny = read_egress_list(network["denyOut"])};
  if (std::ranges::any_of(policy.deny, is_name)) {
    network["denyOut"].refuse("takes only addresses and CIDR ranges");
  }
  const bool denies_all =
      std::erase(policy.deny, Destination{DestinationKind::cidr, all_addresses}) > 0;
  const bool is_open = (!allows_internet || allows_internet.boolean()) && !denies_all;
  if (is_open && std::ranges::any_of(policy.allow, is_name)) {
    network["allowOut"].refuse(
        fmt::format("limits nothing unless denyOut has {}; add that to allow only these domains",
                    all_addresses));
  }
  if (const Field servers = network["dnsServers"]) policy.dns_servers = read_dns_servers(servers);
  policy.allow_prevails = !policy.allow.empty() && !policy.deny.empty();
  // The SDKs ask for the internet by default, so a host that has none to give must not refuse them.
  policy.allows_by_default = is_open && call.core.sandboxes().has_network();
  return policy;
}

Ingress read_ingress(const Field& network) {
  if (const Field exposes = network["exposeLocalhostPorts"]; exposes && !exposes.boolean()) {
    throw unsupported("Hiding ports on localhost is", "set allowPublicTraffic to false");
  }
  Ingress ingress{.is_public =
                      !network["allowPublicTraffic"] || network["allowPublicTraffic"].boolean()};
  if (const Field mask = network["maskRequestHost"]) {
    ingress.host_mask = mask.text(egress_entry_bytes_max);
    const std::string host = boost::replace_all_copy(ingress.host_mask, "${PORT}", "0");
    const bool is_host = std::ranges::all_of(host, [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == ':';
    });
    if (!is_host) mask.refuse("must be a host name, with an optional port or ${PORT}");
  }
  return ingress;
}

Json describe_network(const Sandbox& sandbox, const NetworkPolicy& policy) {
  Json network{{"allowPublicTraffic", sandbox.spec.ingress && sandbox.spec.ingress->is_public},
               {"allowOut", values_of(policy.allow)},
               {"denyOut", values_of(policy.deny)}};
  if (!policy.allows_by_default) network["denyOut"].push_back(all_addresses);
  if (policy.dns_servers) network["dnsServers"] = *policy.dns_servers;
  if (sandbox.spec.ingress && !sandbox.spec.ingress->host_mask.empty()) {
    network["maskRequestHost"] = sandbox.spec.ingress->host_mask;
  }
  return network;
}

}  // namespace airlock::http::e2b
