#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/async.hpp"

namespace airlock::bench {

struct Answer {
  unsigned status = 0;  ///< 0: the connection failed.
  std::optional<std::chrono::seconds> retry_after;
  std::string body;
};

/// One HTTP connection, which is opened again only when the server has ended it.
class LoadClient {
 public:
  LoadClient(const Executor& executor, asio::ip::tcp::endpoint server)
      : socket_(executor), server_(std::move(server)) {}

  /// `request` is a whole message with an idempotency key, and must outlive the call.
  Task<Answer> send(std::string_view request);

  [[nodiscard]] std::uint64_t connections_opened() const { return connections_opened_; }

 private:
  Task<Answer> exchange(std::string_view request);

  asio::ip::tcp::socket socket_;
  asio::ip::tcp::endpoint server_;
  std::uint64_t connections_opened_ = 0;
};

}  // namespace airlock::bench
