#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/async.hpp"

namespace airlock::http {

/// Sends a streamed response. Small parts that follow each other with no wait in between leave as
/// one write, and none is held back past the writer's next wait.
class StreamOutbox : public std::enable_shared_from_this<StreamOutbox> {
 public:
  explicit StreamOutbox(std::shared_ptr<asio::ip::tcp::socket> socket)
      : socket_(std::move(socket)), changed_(socket_->get_executor()) {}

  /// Takes the bytes at once and whole, so that cancelling a wait cuts nothing in two.
  void add(std::initializer_list<std::string_view> parts);

  /// Both throw if the client has gone.
  Task<void> await_room() { return await_unsent_below(unsent_bytes_max); }
  Task<void> await_all_sent() { return await_unsent_below(1); }

 private:
  static constexpr std::size_t unsent_bytes_max = 8 * 1024;

  Task<void> await_unsent_below(std::size_t bytes);
  void send_waiting();

  std::shared_ptr<asio::ip::tcp::socket> socket_;
  Condition changed_;
  std::string waiting_;
  std::string sending_;
  boost::system::error_code error_;
};

}  // namespace airlock::http
