#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "http/transport/connection_limits.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

inline constexpr std::size_t header_bytes_max = 16 * 1024;

struct Service {
  Handler& handler;
  Clock& clock;
  /// For a request to arrive, for a whole response to leave, and for an idle connection.
  Duration timeout;
  ConnectionLimits& connection_limits;
};

/// Facts about the client that the socket cannot tell when it is the local end of a TLS relay.
struct Peer {
  std::string address;
  bool is_encrypted = false;
  bool is_over_limit = false;            ///< Over the connection limit: it only gets a refusal.
  std::function<void()> reset_on_close;  ///< Empty: the socket is the client's own.
};

/// Serves HTTP/1.1 on `socket` until either side is done.
Task<void> serve_connection(asio::ip::tcp::socket socket, Service service, Peer peer);

}  // namespace airlock::http
