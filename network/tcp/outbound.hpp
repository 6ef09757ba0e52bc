#pragma once

#include "network/gateway_context.hpp"
#include "network/stream/tls_stream.hpp"

namespace airlock::net {

/// The host's connection to where a guest wants to go: straight, or through the operator's HTTP
/// proxy, the tenant's SOCKS5 proxy, or both.
class Outbound {
 public:
  Outbound(GatewayContext& context, Wakeup& wakeup) : context_(context), wakeup_(wakeup) {}

  /// Throws `forbidden` if the connection was refused, and another code if nothing answered.
  /// It checks no policy, but for the address of the tenant's proxy.
  Task<void> dial(EgressRoute route);

  [[nodiscard]] Stream& stream() { return tls_ ? *tls_ : static_cast<Stream&>(*tcp_); }

 private:
  Task<void> connect(std::vector<Address> addresses, int port);
  Task<void> reach(EgressRoute route);
  Task<void> ask_socks_proxy(SocksProxy proxy, EgressRoute route);

  GatewayContext& context_;
  Wakeup& wakeup_;
  std::optional<TcpStream> tcp_;
  std::unique_ptr<TlsStream> tls_;  ///< To the tenant's proxy.
};

}  // namespace airlock::net
