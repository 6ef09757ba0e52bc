#pragma once

#include "base/json.hpp"
#include "events/destination.hpp"

namespace airlock {

/// A header that is set to the secret behind a credential reference.
struct HeaderBinding {
  std::string header;  ///< In lower case.
  std::string reference;

  bool operator==(const HeaderBinding&) const = default;
};
BOOST_DESCRIBE_STRUCT(HeaderBinding, (), (header, reference))

/// One of SPACE's `network_credential_rules`.
struct CredentialRule {
  std::string id;
  Destination host;
  std::string path_prefix;  ///< Empty for all paths.
  std::vector<std::string> methods;
  std::vector<HeaderBinding> bindings;

  bool operator==(const CredentialRule&) const = default;
};
BOOST_DESCRIBE_STRUCT(CredentialRule, (), (id, host, path_prefix, methods, bindings))

/// What the log says of a PrivateNetwork.
struct PrivateNetworkSummary {
  std::string id;  ///< Names its file among the sandbox's secrets.
  std::vector<Destination> rule_hosts;
  std::optional<Destination> proxy;

  bool operator==(const PrivateNetworkSummary&) const = default;
};
BOOST_DESCRIBE_STRUCT(PrivateNetworkSummary, (), (id, rule_hosts, proxy))

/// Where a sandbox may connect to. By default, nowhere.
struct NetworkPolicy {
  bool allows_by_default = false;
  std::vector<Destination> allow;
  std::vector<Destination> deny;
  bool allow_prevails = false;  ///< Over `deny`, for a destination that is in both.
  /// Otherwise TLS is intercepted only for hosts that have a credential.
  bool intercepts_all = false;
  std::vector<Destination> interception_exemptions;
  /// Addresses that are open while `allow` has a name. If it is set, even to no address, the guest
  /// looks names up elsewhere, so HTTP and TLS are matched by their name alone.
  std::optional<std::vector<std::string>> dns_servers;
  std::optional<int> bandwidth_mbit;  ///< In each direction.
  std::vector<CredentialRule> credential_rules;
  std::optional<PrivateNetworkSummary> private_part;

  bool operator==(const NetworkPolicy&) const = default;
};
BOOST_DESCRIBE_STRUCT(NetworkPolicy, (),
                      (allows_by_default, allow, deny, allow_prevails, intercepts_all,
                       interception_exemptions, dns_servers, bandwidth_mbit, credential_rules,
                       private_part))

/// A secret that a sandbox may use. An empty list or path narrows nothing.
struct AttachedSecret {
  std::string name;
  std::string variable;  ///< It holds the placeholder.
  std::vector<Destination> hosts;
  std::string path_prefix;
  std::vector<std::string> methods;

  bool operator==(const AttachedSecret&) const = default;
};
BOOST_DESCRIBE_STRUCT(AttachedSecret, (), (name, variable, hosts, path_prefix, methods))

/// Destinations that the operator adds to the policies of federated sandboxes.
struct EgressProfile {
  std::string name;
  bool is_default = false;
  std::vector<Destination> allow;
  std::vector<Destination> interception_exemptions;

  bool operator==(const EgressProfile&) const = default;
};
BOOST_DESCRIBE_STRUCT(EgressProfile, (), (name, is_default, allow, interception_exemptions))

/// As parse_destination() reads it. It may have one port at most.
inline std::string spelling_of(const Destination& destination) {
  if (destination.ports.empty()) return destination.value;
  const bool is_v6 = destination.value.find(':') != std::string::npos;
  return (is_v6 ? '[' + destination.value + ']' : destination.value) + ':' +
         std::to_string(destination.ports.front());
}

}  // namespace airlock
