#include "http/native/network_policy.hpp"

#include <fmt/core.h>

#include "events/destination.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t destinations_max = 1024;
constexpr std::size_t destination_bytes_max = 256;

std::vector<Destination> read_destinations(const Field& list) {
  if (!list) return {};
  if (list.array().size() > destinations_max) {
    list.refuse(fmt::format("may have at most {} destinations", destinations_max));
  }
  std::vector<Destination> destinations;
  for (const Json& element : list.array()) {
    const Json::object_t& members = list.part(element).object();
    DestinationKind kind{};
    if (members.size() != 1 ||
        !boost::describe::enum_from_string(members.begin()->first.c_str(), kind)) {
      list.refuse("takes objects with one of ip, cidr, domain and wildcard_domain");
    }
    const std::string text = list.part(members.begin()->second).text(destination_bytes_max);
    const std::optional<Destination> destination = parse_destination(text);
    if (!destination || destination->kind != kind) {
      list.refuse(fmt::format("has '{}', which is not a valid {}", text, name_of(kind)));
    }
    destinations.push_back(*destination);
  }
  return destinations;
}

Json describe_destinations(const std::vector<Destination>& destinations) {
  Json list = Json::array();
  for (const auto& [kind, value, ports] : destinations) list.push_back({{name_of(kind), value}});
  return list;
}

}  // namespace

NetworkPolicy read_network_policy(const Field& field) {
  if (field["version"]) std::ignore = field["version"].choice({"v1"});
  if (field["tls_interception"] && field["tls_interception"].choice({"off", "on"}) == "on") {
    field["tls_interception"].refuse("is not supported by this server");
  }
  if (const Field rules = field["network_credential_rules"]; rules && !rules.array().empty()) {
    rules.refuse("is not supported by this server");
  }
  const Field egress = field["egress"];
  return {egress["default_action"].choice({"allow", "deny"}) == "allow",
          read_destinations(egress["allow"]), read_destinations(egress["deny"])};
}

Json describe_network_policy(const NetworkPolicy& policy) {
  Json described{{"version", "v1"},
                 {"egress",
                  {{"default_action", policy.allows_by_default ? "allow" : "deny"},
                   {"allow", describe_destinations(policy.allow)},
                   {"deny", describe_destinations(policy.deny)}}}};
  if (policy.allow_prevails) described["allow_prevails"] = true;
  return described;
}

}  // namespace airlock::http::native
