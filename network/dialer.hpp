#pragma once

#include "base/clock.hpp"
#include "base/shared_guard.hpp"
#include "network/authority.hpp"
#include "network/egress_rules.hpp"
#include "network/egress_settings.hpp"

namespace airlock {

/// The operator's HTTP proxy.
struct UpstreamProxy {
  std::string host;
  int port = 0;
  std::string authorization;  ///< A whole header line, or empty.
};

/// What all gateways share: the operator's settings, and where the host may dial for a guest.
/// Any thread may call any method.
class Dialer {
 public:
  using Slot = SharedGuard<Dialer>;

  /// Throws `invalid_request` if a setting is malformed.
  Dialer(const EgressSettings& settings, std::string_view server_key);

  [[nodiscard]] const CertificateAuthority& authority() const { return authority_; }
  /// Null if the operator has set none.
  [[nodiscard]] const EgressRules* ceiling() const { return ceiling_ ? &*ceiling_ : nullptr; }
  [[nodiscard]] const std::optional<UpstreamProxy>& proxy() const { return proxy_; }
  [[nodiscard]] bool uses_proxy() const { return proxy_.has_value(); }
  [[nodiscard]] int bandwidth_mbit() const { return bandwidth_mbit_; }

  [[nodiscard]] std::shared_ptr<const ReservedAddresses> reserved();
  /// Whether the host has an IPv6 address that reaches past its own link.
  [[nodiscard]] bool has_ipv6();
  /// Reserves the hosts of these URLs from now on, in place of those of the last call.
  Task<void> reserve_services(std::vector<std::string> urls);

  /// Throws `invalid_request` unless a tenant's setting may name `host`: the name resolves, and
  /// no address is reserved or above the operator's ceiling. It dials nothing.
  Task<std::vector<Address>> require_public(std::string host, int port);

  /// Hold it for as long as a guest's connection is open. Empty if there is no room. The last
  /// quarter is kept for guests that have `held` only a few, so that none can shut the others out.
  [[nodiscard]] Slot take_slot(std::size_t held);

 private:
  void examine_host();

  CertificateAuthority authority_;
  std::optional<UpstreamProxy> proxy_;
  std::optional<EgressRules> ceiling_;
  int bandwidth_mbit_;
  std::int64_t slots_;
  std::shared_ptr<std::atomic<std::int64_t>> free_slots_;

  std::mutex mutex_;  ///< For all that follows.
  std::shared_ptr<const ReservedAddresses> reserved_;
  bool has_ipv6_ = false;
  std::chrono::steady_clock::time_point examine_host_at_;
  /// A service's name may give other addresses each time, so the latest few are kept.
  std::map<std::string, std::deque<Address>> service_addresses_;
};

}  // namespace airlock
