#pragma once

#include "http/e2b/call.hpp"

namespace airlock::http::e2b {

/// From `allowOut`, `denyOut` and `dnsServers` of `network`, and `allow_internet_access`.
NetworkPolicy read_egress(const Call& call, const Field& network, const Field& allows_internet);

Ingress read_ingress(const Field& network);

/// The `network` of a sandbox's details.
Json describe_network(const Sandbox& sandbox, const NetworkPolicy& policy);

}  // namespace airlock::http::e2b
