#pragma once

#include <cstdint>

namespace airlock {

/// Adds this to nftables, in the namespace of the NETLINK_NETFILTER socket `netlink`:
///
///     table ip airlock { chain gate {
///       type nat hook prerouting priority dstnat
///       udp dport 53 redirect to :DNS_PORT
///       meta l4proto tcp redirect to :TCP_PORT
///     } }
void add_redirect_rules(int netlink, std::uint16_t tcp_port, std::uint16_t dns_port);

}  // namespace airlock
