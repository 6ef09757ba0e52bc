#include "http/listener.hpp"

#include <spdlog/spdlog.h>

#include <boost/asio/redirect_error.hpp>

#include "http/syntax.hpp"

namespace airlock::http {
namespace {

using asio::ip::tcp;

// Accepting fails at once for as long as descriptors are short, so it must not be tried in a loop.
constexpr Duration accept_retry_delay{200};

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

}  // namespace

Listener::Listener(const Executor& executor, const std::string& address) : acceptor_(executor) {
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
  return fmt::format("http://{}:{}", host, bound.port());
}

Task<void> Listener::serve(Service service) {
  for (;;) {
    boost::system::error_code error;
    tcp::socket socket =
        co_await acceptor_.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (error) {
      spdlog::warn("cannot accept a connection: {}", error.message());
      co_await service.clock.sleep(accept_retry_delay);
    } else {
      spawn(acceptor_.get_executor(), serve_connection(std::move(socket), service));
    }
  }
}

}  // namespace airlock::http
