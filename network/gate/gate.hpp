#pragma once

#include <boost/asio/posix/stream_descriptor.hpp>

#include "network/gate/packets.hpp"
#include "network/stream/tcp_stream.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock::net {

/// Serves the sockets in a VM's network namespace. The kernel there ignores a guest's SYN until
/// admit() sends it again, so a connect can fail in the guest as it does outside.
class Gate {
 public:
  struct Handlers {
    std::function<void(Syn)> on_syn;
    std::function<void(const Flow&, TcpSocket)> on_connection;
    std::function<void(const Flow&, std::string_view)> on_datagram;
  };

  Gate(const Executor& executor, EgressSockets sockets);

  /// Runs until it is cancelled.
  Task<void> serve(Handlers handlers);

  void admit(const Syn& syn) { send(syn.flow.remote.address(), syn_packet(syn)); }
  /// A packet for which there is no room is dropped, as on any network.
  void send_to_guest(const Flow& flow, std::string_view packet) {
    send(flow.guest.address(), packet);
  }

 private:
  struct Sockets {
    Sockets(const Executor& executor, GateSockets given, asio::ip::tcp version);

    asio::ip::tcp::acceptor tcp;
    asio::posix::stream_descriptor udp;
    asio::posix::stream_descriptor raw;
  };

  Task<void> serve(Sockets& sockets, const Handlers& handlers);
  void send(const Address& to, std::string_view packet);

  Sockets v4_;
  std::optional<Sockets> v6_;
};

}  // namespace airlock::net
