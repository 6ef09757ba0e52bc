#pragma once

#include "events/network_policy.hpp"
#include "events/private_network.hpp"

namespace airlock {

/// How a credential gets into a request.
enum class Injection {
  /// `value` takes the place of `marker` in the header, also inside Basic authentication.
  substitute,
  /// The header is set to `value`, whatever the guest sent.
  overwrite,
  /// The header is set to `value` if the guest sent exactly `marker`, and is removed otherwise.
  exchange,
};

/// A value that the gateway adds to one header of HTTPS requests. The guest never sees it.
struct Credential {
  std::string name;  ///< For the record. Empty if no named secret is behind it.
  Destination host;  ///< The server name and the ports. An address's rule is for TLS with no name.
  /// If `host` is a wildcard: the names that it leaves to more exact rules.
  std::vector<Destination> except_hosts;
  std::string path_prefix;           ///< Whole segments. Empty for all paths.
  std::vector<std::string> methods;  ///< In upper case. Empty for all.
  std::string header;                ///< In lower case.
  Injection injection{};
  std::string marker;
  std::string value;
  std::vector<std::string> secrets;  ///< The parts of `value` that are taken out of answers.

  bool operator==(const Credential&) const = default;
};

/// All that a gateway obeys. It holds secrets, so it is never stored or logged.
struct GatewayConfig {
  NetworkPolicy policy;
  std::vector<Credential> credentials;
  std::optional<SocksProxy> proxy;
  bool refuses_all = false;  ///< Fails closed, as when the proxy's settings cannot be read.
  /// Only in a pull for the operator, which the server's ceiling does not bind either: registries
  /// that are open though their addresses are reserved.
  std::vector<Destination> operators_registries;

  /// Whether the guest has to trust the gateway's certificate authority.
  [[nodiscard]] bool intercepts() const { return policy.intercepts_all || !credentials.empty(); }

  bool operator==(const GatewayConfig&) const = default;
};

}  // namespace airlock
