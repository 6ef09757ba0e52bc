#pragma once

#include "base/json.hpp"
#include "events/destination.hpp"

namespace airlock {

/// Where a sandbox may connect to. By default, nowhere.
struct NetworkPolicy {
  bool allows_by_default = false;
  std::vector<Destination> allow;
  std::vector<Destination> deny;
  bool allow_prevails = false;  ///< Over `deny`, for a destination that is in both.
  /// Otherwise TLS is intercepted only for hosts that have a credential.
  bool intercepts_all = false;
  std::vector<Destination> interception_exemptions;
  /// Addresses that are open while `allow` has a name. If it is set, even to no address, the guest
  /// looks names up elsewhere, so HTTP and TLS are matched by their name alone.
  std::optional<std::vector<std::string>> dns_servers;
  std::optional<int> bandwidth_mbit;  ///< In each direction.

  bool operator==(const NetworkPolicy&) const = default;
};
BOOST_DESCRIBE_STRUCT(NetworkPolicy, (),
                      (allows_by_default, allow, deny, allow_prevails, intercepts_all,
                       interception_exemptions, dns_servers, bandwidth_mbit))

}  // namespace airlock
