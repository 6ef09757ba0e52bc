#pragma once

namespace airlock {

/// Makes every address but the guest's a local one, in the namespace of the NETLINK_ROUTE socket
/// `netlink`, and gives the tap device its IPv6 address. It can be repeated.
void add_gate_routes(int netlink, int tap_index);

}  // namespace airlock
