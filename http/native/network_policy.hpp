#pragma once

#include "events/network_policy.hpp"
#include "http/field.hpp"

/// A network policy as SPACE writes it.
namespace airlock::http::native {

NetworkPolicy read_network_policy(const Field& field);
Json describe_network_policy(const NetworkPolicy& policy);

}  // namespace airlock::http::native
