#pragma once

#include <openssl/ssl.h>

#include "network/authority.hpp"
#include "network/owned.hpp"
#include "network/stream/stream.hpp"
#include "network/stream/wakeup.hpp"

namespace airlock::net {

/// TLS over another stream, which must outlive it.
class TlsStream final : public Stream {
 public:
  /// The server's certificate must be for `host`, a name or an address. It is checked against
  /// `authorities` (PEM) or, if that is empty, the system's. `protocols` is in ALPN's own form.
  static std::unique_ptr<TlsStream> to_server(Stream& lower, const std::string& host,
                                              std::string_view protocols,
                                              std::string_view authorities = {});
  /// Poses as `host`, and chooses `protocol` if the client offers it.
  static std::unique_ptr<TlsStream> to_guest(Stream& lower, const std::string& host,
                                             std::string protocol,
                                             const CertificateAuthority& authority);

  TlsStream(Stream& lower, SSL_CTX* context);

  /// Throws why it has failed.
  Task<void> handshake(Wakeup& wakeup);
  /// What ALPN has agreed on, if anything.
  [[nodiscard]] std::string protocol() const;

  /// If `source` ends with no close_notify, so does this, and the peer can judge what that means.
  void end_like(const TlsStream& source) { source_ = &source; }

  [[nodiscard]] bool may_receive() const override;
  void write(std::string_view bytes) override;
  bool flush() override;
  [[nodiscard]] std::size_t unsent_bytes() const override {
    return output_.size() + lower_.unsent_bytes();
  }
  void finish() override;
  [[nodiscard]] TcpStream& socket() override { return lower_.socket(); }

 private:
  std::size_t receive(std::span<char> room) override;
  void encrypt(std::string_view bytes);
  void encrypt_output();
  [[nodiscard]] Failure failure() const;

  Stream& lower_;
  Owned<SSL, SSL_free> session_;
  std::string wanted_protocol_;
  ByteQueue output_;  ///< Small writes wait here, to share a record.
  const TlsStream* source_ = nullptr;
  bool is_cut_ = false;
  bool is_finished_ = false;
};

/// What a client says first.
struct ClientHello {
  std::string server_name;  ///< As it was sent. Empty if there is none.
  std::string protocols;    ///< In ALPN's own form.
};

/// No value if more bytes are needed. Throws if they do not begin with a ClientHello.
std::optional<ClientHello> parse_client_hello(std::string_view bytes);

}  // namespace airlock::net
