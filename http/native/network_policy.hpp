#pragma once

#include "events/network_policy.hpp"
#include "http/field.hpp"

namespace airlock::http::native {

/// A network policy as SPACE writes it.
NetworkPolicy read_network_policy(const Field& field);
Json describe_network_policy(const NetworkPolicy& policy);

/// The `secrets` of a sandbox or a build.
std::vector<AttachedSecret> read_attached_secrets(const Field& list);
Json describe_attached_secrets(const std::vector<AttachedSecret>& secrets);

/// The JSON of SPACE_EGRESS_PROFILES.
std::vector<EgressProfile> read_egress_profiles(const std::string& text);

}  // namespace airlock::http::native
