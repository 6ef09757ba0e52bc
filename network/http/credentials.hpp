#pragma once

#include "network/address.hpp"
#include "network/gateway_config.hpp"
#include "network/http/masker.hpp"
#include "network/http/message.hpp"

namespace airlock::net {

/// The server of an intercepted connection, whose certificate has been checked for host().
struct Site {
  std::string name;  ///< The server name. Empty if the guest gave none.
  SocketAddress dialled;

  [[nodiscard]] std::string host() const {
    return name.empty() ? dialled.address().to_string() : name;
  }
};

bool has_credentials(const GatewayConfig& config, const Site& site);

struct AddedCredentials {
  std::vector<std::string> names;  ///< Of the secrets that the request now carries.
  /// All of the site's, since an answer can also show what an earlier request has carried.
  SecretTexts secrets;
};

/// Puts the credentials that apply into a request whose host is the site's. `path` has no query.
AddedCredentials add_credentials(const GatewayConfig& config, const Site& site,
                                 std::string_view path, RequestHead& request);

}  // namespace airlock::net
