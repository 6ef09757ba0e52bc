#include "service/sandboxes/network_checks.hpp"

#include "actors/runners/vault.hpp"
#include "network/dialer.hpp"
#include "service/other_nodes.hpp"

namespace airlock {
namespace {

bool is_known_to_old_nodes(const NetworkGrant& grant) {
  const auto is_plain = [](const Destination& destination) {
    return destination.ports.empty() && destination.value.find(':') == std::string::npos;
  };
  const NetworkPolicy& policy = grant.policy;
  // Exemptions do nothing by themselves.
  const NetworkPolicy known{policy.allows_by_default, policy.allow, policy.deny,
                            policy.allow_prevails,    false,        policy.interception_exemptions};
  return grant == NetworkGrant{known} && std::ranges::all_of(policy.allow, is_plain) &&
         std::ranges::all_of(policy.deny, is_plain);
}

}  // namespace

void require_upgraded_nodes(const Services& services, const std::string& feature) {
  if (services.other_nodes == nullptr || !services.other_nodes->has_old_nodes()) return;
  throw Failure(Errc::failed_precondition,
                "a node of this cluster may still run Airlock 0.1.0, which does not know " +
                    feature + "; upgrade every node first");
}

void require_grantable(const Services& services, const std::string& tenant,
                       const NetworkGrant& grant, const PrivateNetwork* private_part) {
  if (is_known_to_old_nodes(grant)) return;
  require_upgraded_nodes(services, "network settings other than whole IPv4 addresses and names");
  require_resolvable(grant, private_part, services.vault.secrets_of(tenant));
}

Task<void> require_public_servers(Dialer& dialer, NetworkPolicy policy) {
  constexpr int dns_server_port = 53;
  for (const std::string& server : policy.dns_servers.value_or(std::vector<std::string>{}))
    co_await dialer.require_public(server, dns_server_port);
  if (!policy.private_part || !policy.private_part->proxy) co_return;
  const Destination& proxy = *policy.private_part->proxy;
  co_await dialer.require_public(proxy.value, proxy.ports.at(0));
}

}  // namespace airlock
