#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

/// Turns on TCP keep-alive, which alone ends a connection with no time limit if its peer vanishes.
inline void probe_when_quiet(asio::ip::tcp::socket& socket) {
  constexpr int quiet_seconds = 60;
  socket.set_option(asio::socket_base::keep_alive(true));
  setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_KEEPIDLE, &quiet_seconds,
             sizeof quiet_seconds);
}

/// A client's connection, for a response that takes it over.
struct Wire {
  virtual ~Wire() = default;
  virtual asio::ip::tcp::socket& socket() = 0;
  [[nodiscard]] virtual bool takes_chunks() const = 0;
  /// Whether the request has been read to its end, and its client would send another.
  [[nodiscard]] virtual bool is_reusable() const = 0;
  /// Says that the handler holds so much of a streamed body at once. Until the handler returns,
  /// that counts for the tenant that the request is charged to. Throws `rate_limited` if there is
  /// no room.
  virtual void hold_body(std::size_t bytes) = 0;
  /// What has arrived after the request.
  virtual std::string take_unread() = 0;
  /// Sends an ordinary response after all. Returns whether the connection can take another request.
  virtual Task<bool> send_ordinary(Response response) = 0;
  /// Like send_ordinary(), but as the connection's last response.
  virtual Task<void> send_last(Response response) = 0;

  /// Runs `work` on the data thread `thread`, and lends it the connection meanwhile. Only `work`
  /// may use the connection, but for cut(), and it must ask for socket() anew.
  virtual Task<void> lend_to(Executor thread, Task<void> work) = 0;
  /// Ends the connection, and whatever has taken it over. A handler goes on, as when a client
  /// leaves.
  virtual void cut() = 0;

  /// Alarms that call cut() when the request's token ends. They are dropped after the response.
  std::vector<Alarm> bindings;
};

}  // namespace airlock::http
