#pragma once

#include "actors/rules/credential_rules.hpp"
#include "actors/runners/services.hpp"

/// Checks on the network settings of sandboxes, templates and builds. Refusals are thrown.
namespace airlock {

class Dialer;

/// A node of 0.1.0 would skip the fields that it does not know, and so widen a rule.
void require_upgraded_nodes(const Services& services, const std::string& feature);

/// See require_resolvable(), and require_upgraded_nodes().
void require_grantable(const Services& services, const std::string& tenant,
                       const NetworkGrant& grant, const PrivateNetwork* private_part = nullptr);

/// The proxy and the DNS servers must be at addresses that a tenant may reach.
Task<void> require_public_servers(Dialer& dialer, NetworkPolicy policy);

}  // namespace airlock
