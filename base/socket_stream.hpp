#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/byte_stream.hpp"

namespace airlock {

/// Takes the connection out of `socket`, for the event loop `thread`. No other thread may be using
/// it. If that cannot be done, the connection is closed.
asio::ip::tcp::socket moved_to(const Executor& thread, asio::ip::tcp::socket& socket);

class SocketStream final : public ByteStream {
 public:
  /// `unread` is what has been taken from the socket already, and is read first.
  explicit SocketStream(asio::ip::tcp::socket& socket, std::string unread = {})
      : socket_(socket), unread_(std::move(unread)) {}

  Task<std::string> read() override;
  Task<void> write(std::string bytes) override;
  Task<void> finish() override;

 private:
  asio::ip::tcp::socket& socket_;
  std::string unread_;
};

/// Carries small calls and their answers between `socket` and `server`, until either closes.
/// `first_answer` is what has been read from the server already.
Task<void> carry_calls(asio::ip::tcp::socket socket, ByteStream& server,
                       std::string first_answer = {});

}  // namespace airlock
