#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "base/files.hpp"

/// TLS ends in a relay to a local socket, so that all else deals with plain sockets alone.
namespace airlock::http {

struct DecryptedConnection {
  asio::ip::tcp::socket socket;
  /// Makes the close of `socket` reset the client's connection. Any thread may call it.
  std::function<void()> reset_on_close;
  /// Call it once `socket` is closed. What is unsent after the given time is dropped.
  std::function<void(Duration)> wind_up;
};

/// A server's certificate and key, read again when their files change.
class ServerCertificate {
 public:
  struct Context;

  /// Throws if they cannot be used. It blocks.
  ServerCertificate(Runtime runtime, Path chain, Path key);

  /// Shakes hands and relays on a data thread. Throws if the handshake fails.
  Task<DecryptedConnection> accept(asio::ip::tcp::socket socket);

 private:
  /// The newest pair that could be used.
  Task<std::shared_ptr<Context>> current();
  /// Changes whenever either file does.
  [[nodiscard]] std::string stamp() const;

  Runtime runtime_;
  Path chain_;
  Path key_;
  std::string stamp_;
  std::shared_ptr<Context> context_;
  Semaphore looking_;
};

/// Shakes hands and relays on `thread`. Throws if the handshake fails. With no `ca_file`, the
/// system's authorities are trusted.
Task<asio::ip::tcp::socket> start_client_tls(asio::ip::tcp::socket socket, Executor thread,
                                             std::string host, std::string ca_file);

}  // namespace airlock::http
