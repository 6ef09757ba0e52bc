#pragma once

/// Every VM has a network of its own, and so all have the same addresses.
namespace airlock::protocol {

inline constexpr const char* guest_address = "169.254.77.2";
inline constexpr const char* gateway_address = "169.254.77.1";
inline constexpr const char* network_mask = "255.255.255.252";
/// Stands for the host's loopback, in the pulls that may reach a registry there.
inline constexpr const char* host_loopback_address = "169.254.77.5";

/// Site-local. With a wider scope than the IPv4 address has, resolvers would put IPv6 first.
inline constexpr const char* guest_address_v6 = "fec0:a9fe:4d::2";
inline constexpr const char* gateway_address_v6 = "fec0:a9fe:4d::1";
inline constexpr int network_prefix_v6 = 126;

/// No packet goes further than the host, so large ones only save work.
inline constexpr int network_mtu = 32768;

}  // namespace airlock::protocol
