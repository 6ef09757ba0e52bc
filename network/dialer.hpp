#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "network/authority.hpp"
#include "network/egress_rules.hpp"
#include "network/egress_settings.hpp"

namespace airlock {

using TcpSocket = asio::ip::tcp::socket;

/// Looks up names and connects from the host, for all guests. It checks no policy.
class Dialer {
 public:
  /// Throws `invalid_request` if a setting is malformed.
  Dialer(Runtime runtime, const EgressSettings& settings, std::string_view server_key);

  [[nodiscard]] const CertificateAuthority& authority() const { return authority_; }
  /// Throws `invalid_request` unless a tenant's setting may name `host`: the name resolves, and
  /// the address is neither reserved nor above the operator's ceiling. It dials nothing.
  Task<void> require_public(std::string host, int port);

  [[nodiscard]] const ReservedAddresses& reserved();
  /// Null if the operator has set none.
  [[nodiscard]] const EgressRules* ceiling() const { return ceiling_ ? &*ceiling_ : nullptr; }
  [[nodiscard]] bool uses_proxy() const { return proxy_.has_value(); }

  /// Hold it for as long as a guest's connection is open. All guests share a limit.
  Task<Semaphore::Guard> room_for_connection() { return connections_.acquire(); }

  /// Empty if the name has no IPv4 address. Throws if that cannot be found out.
  Task<std::vector<Address>> resolve(std::string name) const;

  /// Tries each address in turn. A proxy is given `name` instead, if there is one.
  Task<TcpSocket> dial(std::vector<Address> addresses, std::string name, int port) const;

 private:
  struct Proxy {
    std::string host;
    int port = 0;
    std::string authorization;  ///< A whole header line, or empty.
  };

  Task<TcpSocket> connect(std::vector<Address> addresses, int port) const;
  Task<TcpSocket> tunnel(std::string target) const;

  Runtime runtime_;
  CertificateAuthority authority_;
  std::optional<Proxy> proxy_;
  ReservedAddresses reserved_;
  std::optional<EgressRules> ceiling_;
  Instant host_examined_at_;
  Semaphore connections_;
};

}  // namespace airlock
