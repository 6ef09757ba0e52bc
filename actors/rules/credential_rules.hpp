#pragma once

#include "events/private_network.hpp"
#include "events/secret.hpp"
#include "network/gateway_config.hpp"

/// Which value may go where. A secret's current binding limits every rule that names it, so no
/// change of a secret or of a policy can send a value further than its setter has allowed.
namespace airlock {

struct OpenSecret {
  Secret secret;
  std::optional<std::string> value;  ///< Empty if it cannot be decrypted.
  Json metadata = Json::object();    ///< E2B's.
  std::string e2b_placeholder;
};

/// One tenant's secrets, by folded_secret_name().
using TenantSecrets = std::map<std::string, OpenSecret>;

/// Each returns null if there is none.
const OpenSecret* secret_named(const TenantSecrets& secrets, std::string_view name);
const OpenSecret* secret_behind(const TenantSecrets& secrets, const std::string& reference);

/// What the log says about a sandbox's network.
struct NetworkGrant {
  NetworkPolicy policy;
  std::vector<AttachedSecret> attached;
  std::vector<EgressProfile> profiles;

  bool operator==(const NetworkGrant&) const = default;
};

/// Leaves out the credentials whose secrets are gone or cannot be read. If the policy has a private
/// part and `private_part` is null, the result refuses everything.
GatewayConfig resolve_gateway(const NetworkGrant& grant, const PrivateNetwork* private_part,
                              const TenantSecrets& secrets);

/// Throws `invalid_request` if a rule names a secret that is not there, or would widen its binding.
/// E2B's rules may name a secret of the future.
void require_resolvable(const NetworkGrant& grant, const PrivateNetwork* private_part,
                        const TenantSecrets& secrets);

/// Throws `invalid_request` if a credential is for a host that is exempt from interception.
void require_intercepted(const GatewayConfig& config);

}  // namespace airlock
