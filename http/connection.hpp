#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "events/support/clock.hpp"
#include "http/message.hpp"

namespace airlock::http {

inline constexpr std::size_t header_bytes_max = 16 * 1024;

struct Service {
  Handler& handler;
  Clock& clock;
  /// For a request to arrive, for a whole response to leave, and for an idle connection.
  Duration timeout;
};

/// Serves HTTP/1.1 on `socket` until either side is done.
Task<void> serve_connection(asio::ip::tcp::socket socket, Service service);

}  // namespace airlock::http
