#pragma once

#include "http/connection.hpp"

namespace airlock::http {

class Listener {
 public:
  /// Binds to `address`, which is HOST:PORT; port 0 takes a free one. Throws why it cannot.
  Listener(const Executor& executor, const std::string& address);

  /// How a client on this host reaches it.
  [[nodiscard]] std::string url() const;

  /// Accepts connections until the I/O thread stops.
  Task<void> serve(Service service);

 private:
  asio::ip::tcp::acceptor acceptor_;
};

}  // namespace airlock::http
