#pragma once

namespace airlock::guest {

/// Brings up loopback and the network device, and points the resolver at the gateway.
void set_up_network();

}  // namespace airlock::guest
