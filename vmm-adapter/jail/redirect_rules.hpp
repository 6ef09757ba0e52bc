#pragma once

#include <cstdint>

namespace airlock {

/// The gate's TCP and UDP port.
inline constexpr std::uint16_t gate_port = 15001;
/// The mark of the packets that the server itself sends in a VM's network.
inline constexpr std::uint32_t gate_mark = 1;

/// Adds this to nftables, in the namespace of the NETLINK_NETFILTER socket `netlink`:
///
///     table inet airlock { chain gate {
///       type filter hook prerouting priority mangle; policy drop
///       meta mark GATE_MARK meta l4proto udp accept
///       meta l4proto tcp tproxy to :GATE_PORT accept
///       meta l4proto udp tproxy to :GATE_PORT accept
///       icmpv6 type nd-neighbor-solicit accept
///       iif lo accept
///     } }
///
/// It removes the NAT table of a VM that 0.1.0 started, if `has_old_table` says that there may be
/// one.
void add_redirect_rules(int netlink, bool has_old_table);

}  // namespace airlock
