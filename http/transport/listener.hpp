#pragma once

#include "base/files.hpp"
#include "http/transport/connection.hpp"
#include "http/transport/tls.hpp"

namespace airlock::http {

class Listener {
 public:
  /// Binds to `address`, which is HOST:PORT; port 0 takes a free one. Throws why it cannot.
  /// With a certificate, which must outlive it, it speaks only TLS.
  Listener(const Executor& executor, const std::string& address,
           ServerCertificate* certificate = nullptr);

  /// How a client on this host reaches it.
  [[nodiscard]] std::string url() const;

  [[nodiscard]] bool is_on_loopback() const {
    return acceptor_.local_endpoint().address().is_loopback();
  }

  /// Accepts connections until the I/O thread stops.
  Task<void> serve(Service service);

 private:
  bool regain_spares();

  asio::ip::tcp::acceptor acceptor_;
  /// Spare descriptors, closed when the process runs out, so that clients can still get a refusal.
  std::vector<Descriptor> spares_;
  ServerCertificate* certificate_;
  std::string host_name_;  ///< Empty if it was given as an address.
};

}  // namespace airlock::http
