#include "network/tcp/outbound.hpp"

#include <fmt/core.h>

#include <boost/asio/redirect_error.hpp>
#include "network/dns/resolver.hpp"
#include "network/stream/pump.hpp"

namespace airlock::net {
namespace {

constexpr std::chrono::seconds connect_time_max{10};
constexpr std::size_t proxy_answer_bytes_max = 8192;

std::string with_length(std::string_view text) {
  return static_cast<char>(text.size()) + std::string(text);
}

/// RFC 1928's request to connect.
std::string socks_request(const EgressRoute& route) {
  std::string request{5, 1, 0};
  const auto add = [&](char type, const auto& bytes) {
    (request += type).append(bytes.begin(), bytes.end());
  };
  if (route.is_stand_in) {
    add(3, with_length(route.name));
  } else if (const Address& address = route.addresses.at(0); address.is_v4()) {
    add(1, address.to_v4().to_bytes());
  } else {
    add(4, address.to_v6().to_bytes());
  }
  return request + static_cast<char>(route.port >> 8) + static_cast<char>(route.port);
}

}  // namespace

Task<void> Outbound::dial(EgressRoute route) {
  if (const std::optional<SocksProxy> proxy = context_.config.proxy) {
    // Its name may lead elsewhere than when it was set, so it is checked for each connection.
    co_await reach({.addresses = co_await context_.dialer.require_public(proxy->host, proxy->port),
                    .port = proxy->port});
    co_await ask_socks_proxy(*proxy, std::move(route));
  } else {
    co_await reach(std::move(route));
  }
}

Task<void> Outbound::connect(std::vector<Address> addresses, int port) {
  boost::system::error_code error = asio::error::host_unreachable;
  for (const Address& address : addresses) {
    TcpSocket socket(context_.executor);
    const auto try_one = [&]() -> Task<void> {
      co_await socket.async_connect({address, static_cast<std::uint16_t>(port)},
                                    asio::redirect_error(asio::use_awaitable, error));
    };
    co_await context_.clock.finishes_within(connect_time_max, try_one());
    if (error == asio::error::operation_aborted) error = asio::error::timed_out;
    if (error) continue;
    tcp_.emplace(std::move(socket), wakeup_);
    co_return;
  }
  throw Failure(
      error == asio::error::connection_refused ? Errc::forbidden : Errc::service_unavailable,
      error.message());
}

Task<void> Outbound::reach(EgressRoute route) {
  const std::optional<UpstreamProxy>& proxy = context_.dialer.proxy();
  // A proxy would dial its own loopback, and refuses private addresses.
  const bool is_local = context_.names.is_operators_registry(route) &&
                        context_.dialer.reserved()->contains(route.addresses.front(), route.port);
  if (!proxy || is_local) co_return co_await connect(std::move(route.addresses), route.port);
  co_await connect(co_await resolve(proxy->host, context_.dialer.has_ipv6()), proxy->port);
  std::string host = route.is_stand_in ? route.name : route.addresses.at(0).to_string();
  if (host.find(':') != std::string::npos) host = '[' + host + ']';
  tcp_->write(fmt::format("CONNECT {0}:{1} HTTP/1.1\r\nHost: {0}:{1}\r\n{2}\r\n", host, route.port,
                          proxy->authorization));
  // A byte at a time, since the target's own greeting may follow at once.
  std::string answer;
  while (!answer.ends_with("\r\n\r\n")) {
    if (answer.size() >= proxy_answer_bytes_max)
      throw Failure(Errc::forbidden, "the proxy's answer is too long");
    answer += co_await read_exactly(wakeup_, *tcp_, 1);
  }
  if (!answer.starts_with("HTTP/1.0 2") && !answer.starts_with("HTTP/1.1 2"))
    throw Failure(Errc::forbidden, "the proxy refused");
}

Task<void> Outbound::ask_socks_proxy(SocksProxy proxy, EgressRoute route) {
  if (proxy.uses_tls) {
    tls_ = TlsStream::to_server(*tcp_, proxy.server_name.empty() ? proxy.host : proxy.server_name,
                                {}, proxy.authorities);
    co_await tls_->handshake(wakeup_);
  }
  const auto ask = [&](std::string_view request, std::size_t answer_bytes) {
    stream().write(request);
    return read_exactly(wakeup_, stream(), answer_bytes);
  };
  const std::string no_login{5, 0};
  const std::string login{5, 2};  // RFC 1929.
  const std::string chosen =
      co_await ask(proxy.username.empty() ? std::string{5, 1, 0} : std::string{5, 2, 0, 2}, 2);
  if (chosen == login && !proxy.username.empty()) {
    const std::string verdict =
        co_await ask('\1' + with_length(proxy.username) + with_length(proxy.password), 2);
    if (verdict[1] != 0) throw Failure(Errc::forbidden, "the SOCKS5 proxy refused its password");
  } else if (chosen != no_login) {
    throw Failure(Errc::forbidden,
                  "the proxy does not speak SOCKS5, or wants another kind of login");
  }
  // The answer ends with an address of its own type and a port, of which one byte has come.
  const std::string answer = co_await ask(socks_request(route), 5);
  if (answer[1] != 0)
    throw Failure(Errc::forbidden,
                  fmt::format("the SOCKS5 proxy refused with code {:d}", answer[1]));
  const std::size_t rest = answer[3] == 3   ? static_cast<unsigned char>(answer[4])
                           : answer[3] == 4 ? 15
                                            : 3;
  co_await ask({}, rest + 2);
}

}  // namespace airlock::net
