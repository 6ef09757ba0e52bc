#pragma once

#include <map>

#include "events/destination.hpp"

namespace airlock {

/// A tenant's SOCKS5 proxy, for all of a sandbox's TCP.
struct SocksProxy {
  std::string host;  ///< A name or an address.
  int port = 0;
  std::string username;  ///< Empty if it needs none.
  std::string password;
  bool uses_tls = false;
  std::string server_name;  ///< Empty: `host`.
  std::string authorities;  ///< PEM. Empty: the system's.

  bool operator==(const SocksProxy&) const = default;
};
BOOST_DESCRIBE_STRUCT(SocksProxy, (),
                      (host, port, username, password, uses_tls, server_name, authorities))

/// E2B's rules for one name or wildcard.
struct HeaderRules {
  Destination host;
  /// The headers that each rule sets. A later rule replaces an earlier one's.
  std::vector<std::map<std::string, std::string>> transforms;
};
BOOST_DESCRIBE_STRUCT(HeaderRules, (), (host, transforms))

/// The part of a network policy that may hold credentials. It is stored encrypted, outside the log.
struct PrivateNetwork {
  std::vector<HeaderRules> rules;
  std::optional<SocksProxy> proxy;

  [[nodiscard]] bool is_empty() const { return rules.empty() && !proxy; }
};
BOOST_DESCRIBE_STRUCT(PrivateNetwork, (), (rules, proxy))

/// How E2B's placeholders begin. Each ends with a closing brace.
inline constexpr std::string_view e2b_placeholder_start = "${e2b.secrets.";
inline constexpr std::string_view e2b_randomized_start = "${e2b.secrets.v2.";

}  // namespace airlock
