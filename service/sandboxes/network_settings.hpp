#pragma once

#include "actors/rules/credential_rules.hpp"
#include "actors/runners/services.hpp"
#include "actors/runners/vault.hpp"

/// What a create or an update does for a sandbox's network, around its commit.
namespace airlock {

class Dialer;

/// Throws if the settings allow something, and this server's guests have no network.
void require_network_for(const Services& services, const std::optional<NetworkPolicy>& policy,
                         const std::vector<AttachedSecret>& secrets);

/// Notes in `policy` what the log may know of its private part.
void summarize_into(std::optional<NetworkPolicy>& policy, const PrivateNetwork& settings,
                    const Services& services);

/// Checks what is `asked` of `sandbox`, which is as it will be, and stores the private part.
/// Keep the result until the event that names that part is committed.
Task<Vault::SharedNetwork> prepare_network(const Services& services, Dialer& dialer,
                                           Sandbox sandbox, NetworkGrant asked,
                                           PrivateNetwork private_network);

/// Erases a private part, unless the sandbox uses it.
Task<void> erase_private_network(const Services& services, std::string sandbox, std::string id);

}  // namespace airlock
