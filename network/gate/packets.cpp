#include "network/gate/packets.hpp"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

namespace airlock::net {
namespace {

constexpr std::uint8_t hop_limit = 64;

template <class Header>
std::string bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

std::string bytes_of(const Address& address) {
  return address.is_v4() ? bytes_of(address.to_v4().to_bytes())
                         : bytes_of(address.to_v6().to_bytes());
}

/// RFC 1071's sum, in the order of bytes that it is stored in.
std::uint16_t checksum(std::string_view even, std::string_view rest) {
  std::uint64_t sum = 0;
  for (const std::string_view bytes : {even, rest}) {
    std::uint16_t word = 0;
    for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
      std::memcpy(&word, bytes.data() + at, 2);
      sum += word;
    }
    if (bytes.size() % 2 != 0) sum += htons(static_cast<unsigned char>(bytes.back()) << 8);
  }
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return sum == UINT16_MAX ? sum : ~sum;  // To UDP, 0 would mean that there is none.
}

/// Fills in the checksum at that place in `payload`. The kernel fills in that of an IPv4 header.
std::string ip_packet(const Address& from, const Address& to, std::uint8_t protocol,
                      std::string payload, std::size_t checksum_at) {
  const std::string addresses = bytes_of(from) + bytes_of(to);
  const std::uint16_t size = htons(payload.size());
  const std::string covered =
      protocol == IPPROTO_ICMP ? "" : addresses + bytes_of(htons(protocol)) + bytes_of(size);
  payload.replace(checksum_at, 2, 2, 0);
  payload.replace(checksum_at, 2, bytes_of(checksum(covered, payload)));
  if (from.is_v4()) {
    const iphdr header{.ihl = 5,
                       .version = 4,
                       .tot_len = htons(sizeof(iphdr) + payload.size()),
                       .ttl = hop_limit,
                       .protocol = protocol};
    return bytes_of(header).substr(0, offsetof(iphdr, saddr)) + addresses + payload;
  }
  return bytes_of(
             decltype(ip6_hdr().ip6_ctlun.ip6_un1){htonl(6U << 28), size, protocol, hop_limit}) +
         addresses + payload;
}

std::string udp_packet(const SocketAddress& from, const SocketAddress& to,
                       std::string_view payload) {
  const std::array<std::uint16_t, 4> header{htons(from.port()), htons(to.port()),
                                            htons(sizeof(udphdr) + payload.size())};
  return ip_packet(from.address(), to.address(), IPPROTO_UDP, bytes_of(header).append(payload),
                   offsetof(udphdr, check));
}

std::string icmp_error(const Flow& flow, Unreachable what, const std::string& quoted) {
  const bool is_v4 = flow.guest.address().is_v4();
  const bool is_port = what == Unreachable::port;
  const std::array<std::uint8_t, 8> v4{
      ICMP_DEST_UNREACH,
      static_cast<std::uint8_t>(is_port ? ICMP_PORT_UNREACH : ICMP_HOST_UNREACH)};
  const std::array<std::uint8_t, 8> v6{
      ICMP6_DST_UNREACH,
      static_cast<std::uint8_t>(is_port ? ICMP6_DST_UNREACH_NOPORT : ICMP6_DST_UNREACH_ADDR)};
  return ip_packet(flow.remote.address(), flow.guest.address(),
                   is_v4 ? int{IPPROTO_ICMP} : IPPROTO_ICMPV6, bytes_of(is_v4 ? v4 : v6) + quoted,
                   offsetof(icmphdr, checksum));
}

tcphdr tcp_header_of(std::string_view segment) {
  tcphdr header{};
  std::memcpy(&header, segment.data(), sizeof header);
  return header;
}

}  // namespace

std::optional<Syn> parse_syn(const Address& from, const Address& to, std::string_view segment) {
  if (segment.size() < sizeof(tcphdr)) return std::nullopt;
  const tcphdr header = tcp_header_of(segment);
  const std::size_t size = header.doff * 4UL;
  if (size < sizeof header || size > segment.size() || header.dest == 0) return std::nullopt;
  // Any data is left out. The guest sends it again once it is connected.
  return Syn{{{from, ntohs(header.source)}, {to, ntohs(header.dest)}},
             std::string(segment.substr(0, size))};
}

// The checksum is made anew, since a guest may leave that to its network device.
std::string syn_packet(const Syn& syn) {
  return ip_packet(syn.flow.guest.address(), syn.flow.remote.address(), IPPROTO_TCP, syn.segment,
                   offsetof(tcphdr, check));
}

std::string reset_packet(const Syn& syn) {
  const tcphdr asked = tcp_header_of(syn.segment);
  tcphdr header{};
  header.source = asked.dest;
  header.dest = asked.source;
  header.ack_seq = htonl(ntohl(asked.seq) + 1);
  header.doff = sizeof header / 4;
  header.rst = header.ack = 1;
  return ip_packet(syn.flow.remote.address(), syn.flow.guest.address(), IPPROTO_TCP,
                   bytes_of(header), offsetof(tcphdr, check));
}

std::string unreachable_packet(const Syn& syn, Unreachable what) {
  return icmp_error(syn.flow, what, syn_packet(syn));
}

std::string unreachable_packet(const Flow& udp, Unreachable what) {
  return icmp_error(udp, what, udp_packet(udp.guest, udp.remote, {}));
}

std::string datagram_packet(const Flow& udp, std::string_view payload) {
  return udp_packet(udp.remote, udp.guest, payload);
}

}  // namespace airlock::net
