#include "http/transport/listener.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>

#include "http/transport/syntax.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http {
namespace {

using asio::ip::tcp;

// Accepting fails at once for as long as descriptors are short, so it must not be tried in a loop.
constexpr Duration accept_retry_delay{50};
constexpr std::size_t accepts_at_once = 128;
constexpr Duration refusal_timeout{1000};
// A connection through TLS takes three.
constexpr std::size_t spare_descriptors = 12;

tcp::endpoint resolve_address(const Executor& executor, const std::string& address) {
  const std::size_t colon = address.rfind(':');
  const auto port = parse_unsigned(std::string_view(address).substr(colon + 1));
  if (colon == std::string::npos || colon == 0 || !port || *port > UINT16_MAX) {
    throw Failure(Errc::invalid_request,
                  "'" + address + "' is not an address; write HOST:PORT, as in 127.0.0.1:8080");
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return *tcp::resolver(executor)
              .resolve(host, std::to_string(*port), tcp::resolver::passive)
              .begin();
}

Task<void> serve_client(tcp::socket socket, Service service, ServerCertificate* certificate,
                        [[maybe_unused]] ConnectionLimits::Place place, bool is_over_limit) {
  if (is_over_limit) service.timeout = refusal_timeout;
  socket.set_option(tcp::no_delay(true));
  Peer peer{socket.remote_endpoint().address().to_string()};
  peer.is_over_limit = is_over_limit;
  if (certificate == nullptr) co_return co_await serve_connection(std::move(socket), service, peer);

  probe_when_quiet(socket);
  DecryptedConnection plain =
      co_await service.clock.within(service.timeout, certificate->accept(std::move(socket)),
                                    {Errc::invalid_request, "the handshake took too long"});
  peer.is_encrypted = true;
  peer.reset_on_close = plain.reset_on_close;
  co_await serve_connection(std::move(plain.socket), service, peer);
  plain.wind_up(service.timeout);
}

}  // namespace

Listener::Listener(const Executor& executor, const std::string& address,
                   ServerCertificate* certificate)
    : acceptor_(executor), certificate_(certificate) {
  if (!address.empty() && std::isalpha(static_cast<unsigned char>(address[0])) != 0) {
    host_name_ = address.substr(0, address.rfind(':'));
  }
  try {
    acceptor_ = tcp::acceptor(executor, resolve_address(executor, address));
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::address_in_use) {
      throw Failure(Errc::conflict, "the address " + address + " is already in use");
    }
    throw Failure(Errc::invalid_request,
                  "cannot listen on " + address + ": " + error.code().message());
  }
}

std::string Listener::url() const {
  const tcp::endpoint bound = acceptor_.local_endpoint();
  std::string host = bound.address().to_string();
  if (bound.address().is_unspecified()) host = bound.address().is_v6() ? "::1" : "127.0.0.1";
  if (bound.address().is_v6()) host = '[' + host + ']';
  if (certificate_ == nullptr) return fmt::format("http://{}:{}", host, bound.port());
  // A certificate is more often for a name than for an address.
  return fmt::format("https://{}:{}", host_name_.empty() ? host : host_name_, bound.port());
}

bool Listener::regain_spares() {
  while (spares_.size() < spare_descriptors) {
    if (!spares_.emplace_back(fcntl(acceptor_.native_handle(), F_DUPFD_CLOEXEC, 0))) {
      spares_.clear();
      return false;
    }
  }
  return true;
}

Task<void> Listener::serve(Service service) {
  regain_spares();
  acceptor_.non_blocking(true);
  bool has_warned = false;
  for (std::size_t count = 0;; ++count) {
    // On a busy loop, accepting one connection per iteration would leave the rest in the backlog.
    boost::system::error_code error = asio::error::would_block;
    tcp::socket socket(acceptor_.get_executor());
    if (count % accepts_at_once != 0) socket = acceptor_.accept(error);
    if (error == asio::error::would_block) {
      socket = co_await acceptor_.async_accept(asio::redirect_error(asio::use_awaitable, error));
    }
    if (error) {
      if (!std::exchange(has_warned, true))
        spdlog::warn("cannot accept a connection: {}", error.message());
      if (spares_.empty()) co_await service.clock.sleep(accept_retry_delay);
      spares_.clear();
      continue;
    }
    ConnectionLimits::Place place =
        regain_spares() ? service.connection_limits.for_connection() : ConnectionLimits::Place();
    const bool is_over_limit = !place;
    has_warned = has_warned && is_over_limit;
    if (is_over_limit) place = co_await service.connection_limits.for_refusal();
    asio::co_spawn(
        acceptor_.get_executor(),
        serve_client(std::move(socket), service, certificate_, std::move(place), is_over_limit),
        asio::detached);
  }
}

}  // namespace airlock::http
