#include "network/gate/gate.hpp"

#include <netinet/ip.h>
#include <boost/asio/redirect_error.hpp>

#include "base/clock.hpp"
#include "guest/protocol/network.hpp"

namespace airlock::net {
namespace {

// The wait after a failed accept, such as when the host is out of descriptors.
constexpr Duration accept_retry_delay{100};
constexpr int packets_per_turn = 64;

// The gateway's own address is the source for a program on the host that has entered the namespace.
bool is_from_inside(const Flow& flow) {
  using namespace protocol;
  static const std::set<Address> inside{
      *parse_address(guest_address), *parse_address(guest_address_v6),
      *parse_address(gateway_address), *parse_address(gateway_address_v6)};
  return inside.contains(flow.guest.address()) && !flow.remote.address().is_multicast();
}

struct ReceivedPacket {
  SocketAddress from;
  SocketAddress to;  ///< As far as the socket's options tell.
  std::string_view bytes;
};

std::optional<ReceivedPacket> receive_packet(int socket) {
  thread_local std::string buffer(UINT16_MAX, 0);
  ReceivedPacket packet;
  iovec room{buffer.data(), buffer.size()};
  alignas(cmsghdr) std::array<char, 64> control{};
  msghdr message{
      packet.from.data(), static_cast<socklen_t>(packet.from.capacity()), &room, 1, control.data(),
      control.size()};
  const ssize_t size = recvmsg(socket, &message, MSG_DONTWAIT);
  if (size < 0) return std::nullopt;
  packet.bytes = std::string_view(buffer).substr(0, size);
  const cmsghdr* note = CMSG_FIRSTHDR(&message);
  if (note == nullptr) return packet;
  if (note->cmsg_level == SOL_IPV6 && note->cmsg_type == IPV6_PKTINFO) {
    asio::ip::address_v6::bytes_type address{};
    std::memcpy(address.data(), CMSG_DATA(note), address.size());
    packet.to.address(asio::ip::address_v6(address));
  } else {
    std::memcpy(packet.to.data(), CMSG_DATA(note),
                note->cmsg_level == SOL_IP ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  }
  return packet;
}

// A raw socket gives the IP header only for IPv4.
std::optional<Syn> syn_in(const ReceivedPacket& packet) {
  if (packet.from.address().is_v6())
    return parse_syn(packet.from.address(), packet.to.address(), packet.bytes);
  iphdr header{};
  std::memcpy(&header, packet.bytes.data(), sizeof header);
  return parse_syn(packet.from.address(), asio::ip::address_v4(ntohl(header.daddr)),
                   packet.bytes.substr(header.ihl * 4UL));
}

Task<void> receive_packets(asio::posix::stream_descriptor& socket,
                           std::function<void(const ReceivedPacket&)> handle) {
  for (;;) {
    co_await socket.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    for (int taken = 0; taken < packets_per_turn; ++taken) {
      const std::optional<ReceivedPacket> packet = receive_packet(socket.native_handle());
      if (!packet) break;
      // If the host is out of memory or descriptors, this packet is lost and the gate stays open.
      std::ignore = attempt([&] { return handle(*packet), Done{}; });
    }
  }
}

Task<void> accept_connections(asio::ip::tcp::acceptor& listener, const Gate::Handlers& handlers) {
  SystemClock clock(listener.get_executor());
  for (;;) {
    Flow flow;
    boost::system::error_code error;
    TcpSocket socket = co_await listener.async_accept(
        flow.guest, asio::redirect_error(asio::use_awaitable, error));
    if (!error) flow.remote = socket.local_endpoint(error);
    if (error) {
      co_await clock.sleep(accept_retry_delay);
    } else {
      handlers.on_connection(flow, std::move(socket));
    }
  }
}

}  // namespace

Gate::Sockets::Sockets(const Executor& executor, GateSockets given, asio::ip::tcp version)
    : tcp(executor, version, given.tcp.release()),
      udp(executor, given.udp.release()),
      raw(executor, given.raw.release()) {}

Gate::Gate(const Executor& executor, EgressSockets sockets)
    : v4_(executor, std::move(sockets.v4), asio::ip::tcp::v4()) {
  if (sockets.v6.raw) v6_.emplace(executor, std::move(sockets.v6), asio::ip::tcp::v6());
}

Task<void> Gate::serve(Handlers handlers) {
  co_await (v6_ ? both(serve(v4_, handlers), serve(*v6_, handlers)) : serve(v4_, handlers));
}

Task<void> Gate::serve(Sockets& sockets, const Handlers& handlers) {
  const auto take_syn = [&](const ReceivedPacket& packet) {
    std::optional<Syn> syn = syn_in(packet);
    if (syn && is_from_inside(syn->flow)) handlers.on_syn(std::move(*syn));
  };
  const auto take_datagram = [&](const ReceivedPacket& packet) {
    const Flow flow{packet.from, packet.to};
    if (is_from_inside(flow) && flow.remote.port() != 0) handlers.on_datagram(flow, packet.bytes);
  };
  co_await both(
      accept_connections(sockets.tcp, handlers),
      both(receive_packets(sockets.raw, take_syn), receive_packets(sockets.udp, take_datagram)));
}

void Gate::send(const Address& to, std::string_view packet) {
  const SocketAddress target(to, 0);
  sendto((to.is_v4() ? v4_ : v6_.value()).raw.native_handle(), packet.data(), packet.size(),
         MSG_DONTWAIT, target.data(), target.size());
}

}  // namespace airlock::net
