#pragma once

#include "events/private_network.hpp"
#include "http/field.hpp"

namespace airlock::http::e2b {

/// From `rules` and `egressProxy` of `network`.
PrivateNetwork read_private_network(const Field& network);

/// Those two, as a sandbox's details show them: with no password, certificate or randomized
/// placeholder.
Json describe_private_network(const PrivateNetwork& settings, bool shows_headers);

}  // namespace airlock::http::e2b
