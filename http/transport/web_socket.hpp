#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "http/transport/message.hpp"

namespace airlock::http {

struct SocketMessage {
  std::string bytes;
  bool binary = false;
};

enum class CloseCode : std::uint16_t { normal = 1000, refused = 1008, restart = 1012 };

/// Whether the request is a handshake of RFC 6455.
bool asks_for_web_socket(const Request& request);

/// One end of a WebSocket. Any call may be cancelled without harm to it, and several coroutines may
/// send at once, from any thread. Dropping it cuts the connection.
class WebSocket {
 public:
  /// `thread` serves the socket. A longer message closes the connection with 1009.
  WebSocket(asio::ip::tcp::socket socket, const Executor& thread, std::size_t message_bytes_max);
  WebSocket(const WebSocket&) = delete;
  WebSocket& operator=(const WebSocket&) = delete;
  ~WebSocket();

  /// One of these comes first. `protocol` is the subprotocol to choose, if not empty.
  Task<void> accept(const Request& request, std::string protocol);
  Task<void> connect(std::string host, std::string target);

  /// Call it before accept(). It makes the constructor's limit that of the first message alone, and
  /// no more is read until limit_messages().
  void pause_after_first_message();
  void limit_messages(std::size_t bytes_max);

  /// Calls from any other thread cost a trip there.
  [[nodiscard]] const Executor& thread() const { return thread_; }

  /// Empty once the connection has ended.
  Task<std::optional<SocketMessage>> receive();
  /// Waits while much is unsent. Throws `link_lost` once the connection has ended.
  Task<void> send(SocketMessage message);
  /// Returns once the connection has ended, whether or not anyone receives.
  Task<void> ended();
  /// Sends what waits and then `last`, unless that is empty, and closes. It gives up on a peer
  /// that takes longer than `timeout`.
  Task<void> close(CloseCode code, std::string last, Duration timeout);

 private:
  struct State;
  Executor thread_;
  std::shared_ptr<State> state_;
};

}  // namespace airlock::http
