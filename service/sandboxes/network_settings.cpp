#include "service/sandboxes/network_settings.hpp"

#include "service/sandboxes/network_checks.hpp"

namespace airlock {

void summarize_into(std::optional<NetworkPolicy>& policy, const PrivateNetwork& settings,
                    const Services& services) {
  if (settings.is_empty()) return;
  PrivateNetworkSummary summary{services.new_id("network_")};
  for (const HeaderRules& rules : settings.rules) summary.rule_hosts.push_back(rules.host);
  if (const std::optional<SocksProxy>& proxy = settings.proxy) {
    summary.proxy = parse_destination(proxy->host).value();
    summary.proxy->ports = {proxy->port};
  }
  policy.value().private_part = std::move(summary);
}

void require_network_for(const Services& services, const std::optional<NetworkPolicy>& policy,
                         const std::vector<AttachedSecret>& secrets) {
  const std::optional<std::string> obstacle = services.vmm.why_no_network();
  const bool allows = policy && (policy->allows_by_default || !policy->allow.empty());
  if (!obstacle || (!allows && secrets.empty())) return;
  throw Failure(Errc::failed_precondition, "this server's guests have no network: " + *obstacle);
}

Task<Vault::SharedNetwork> prepare_network(const Services& services, Dialer& dialer,
                                           Sandbox sandbox, NetworkGrant asked,
                                           PrivateNetwork private_network) {
  const SandboxSpec& spec = sandbox.spec;
  for (const AttachedSecret& secret : spec.secrets) {
    if (std::ranges::count(spec.env_names, secret.variable) == 0) continue;
    throw Failure(Errc::invalid_request,
                  "the variable " + secret.variable + " is given both a value and a secret",
                  {{"field", "secrets"}});
  }
  const std::string& tenant = served_tenant(sandbox);
  require_grantable(services, tenant, asked, &private_network);
  require_intercepted(resolve_gateway(grant_of(sandbox, services.settings.egress), &private_network,
                                      services.vault.secrets_of(tenant)));
  co_await require_public_servers(dialer, asked.policy);
  if (private_network.is_empty()) co_return nullptr;
  const std::string& id = asked.policy.private_part.value().id;
  // The offer comes first, since it also keeps another update from erasing the file.
  Vault::SharedNetwork offer = services.vault.offer(id, std::move(private_network));
  co_await services.on_pool([&] { services.vault.write(sandbox.id, id, *offer); });
  co_return offer;
}

Task<void> erase_private_network(const Services& services, std::string sandbox, std::string id) {
  const auto state = co_await services.read<Sandbox>(sandbox);
  // A fork that is under way still copies it. It then goes at the next update.
  if (state.phase == SandboxPhase::capturing) co_return;
  const std::optional<NetworkPolicy>& policy = state.spec.network;
  if (state.exists() && policy && policy->private_part && policy->private_part->id == id) co_return;
  co_await error_from(services.on_pool([&] { services.secrets.erase(sandbox, id); }));
}

}  // namespace airlock
