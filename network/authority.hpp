#pragma once

#include <memory>
#include <string>

struct ssl_st;

namespace airlock {

/// The certificate authority that guests trust for intercepted TLS. Its key is derived from the
/// server's own, so it is stored nowhere, and is the same after a restore and on every node of a
/// cluster. Any thread may call any method.
class CertificateAuthority {
 public:
  explicit CertificateAuthority(std::string_view server_key);
  CertificateAuthority(const CertificateAuthority&) = delete;
  CertificateAuthority& operator=(const CertificateAuthority&) = delete;
  ~CertificateAuthority();

  /// In PEM. Its last lines, the signature, differ between runs of the server. The certificate
  /// of any run serves for all the others.
  [[nodiscard]] const std::string& certificate() const;
  /// Makes `session` present a certificate for `host`, which is a name or an address.
  void present(ssl_st* session, const std::string& host) const;

 private:
  struct Keys;
  std::unique_ptr<Keys> keys_;
};

}  // namespace airlock
