#pragma once

#include "network/address.hpp"

namespace airlock::net {

/// The few IP packets that the gateway writes itself. All others are the kernel's.

struct Flow {
  SocketAddress guest;
  SocketAddress remote;

  bool operator<(const Flow& other) const {
    return std::tie(guest, remote) < std::tie(other.guest, other.remote);
  }
};

/// The guest's SYN, with its options.
struct Syn {
  Flow flow;
  std::string segment;

  /// A SYN that is sent again has the same.
  [[nodiscard]] std::string_view sequence_number() const {
    return std::string_view(segment).substr(4, 4);
  }
};

/// Why a packet could not be delivered.
enum class Unreachable { port, host };

/// No value unless `segment` is a whole TCP header.
std::optional<Syn> parse_syn(const Address& from, const Address& to, std::string_view segment);

/// As the guest has sent it.
std::string syn_packet(const Syn& syn);

/// These are for the guest, and come from the address that it has dialled.
std::string reset_packet(const Syn& syn);
std::string unreachable_packet(const Syn& syn, Unreachable what);
std::string unreachable_packet(const Flow& udp, Unreachable what);
std::string datagram_packet(const Flow& udp, std::string_view payload);

}  // namespace airlock::net
