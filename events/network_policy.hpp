#pragma once

#include "base/json.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(DestinationKind, ip, cidr, domain, wildcard_domain)

struct Destination {
  DestinationKind kind{};
  std::string value;  ///< A name is in lower case, with no final dot. A wildcard starts with `*.`.
  bool operator==(const Destination&) const = default;
};
BOOST_DESCRIBE_STRUCT(Destination, (), (kind, value))

/// Where a sandbox may connect to. By default, nowhere.
struct NetworkPolicy {
  bool allows_by_default = false;
  std::vector<Destination> allow;
  std::vector<Destination> deny;
  bool allow_prevails = false;  ///< Over `deny`, for a destination that is in both.
  bool operator==(const NetworkPolicy&) const = default;
};
BOOST_DESCRIBE_STRUCT(NetworkPolicy, (), (allows_by_default, allow, deny, allow_prevails))

BOOST_DEFINE_ENUM_CLASS(Transport, tcp, dns)

/// Connections or look-ups that were all alike.
struct NetworkAttempts {
  Transport transport{};
  std::string name;     ///< Empty if the guest dialled an address that no look-up gave it.
  std::string address;  ///< Empty for a look-up.
  int port = 0;
  bool allowed = false;
  std::uint64_t count = 0;
};
BOOST_DESCRIBE_STRUCT(NetworkAttempts, (), (transport, name, address, port, allowed, count))

struct NetworkObserved {
  static constexpr std::string_view type = "sandbox.network_observed";
  std::vector<NetworkAttempts> attempts;
  /// Those that did not fit into the list.
  std::uint64_t other_allowed = 0;
  std::uint64_t other_denied = 0;
};
BOOST_DESCRIBE_STRUCT(NetworkObserved, (), (attempts, other_allowed, other_denied))

/// What the operator chooses for all sandboxes.
struct EgressSettings {
  bool allows_by_default = false;           ///< For a sandbox and template with no policy.
  std::vector<std::string> private_ranges;  ///< Reserved addresses that a policy may allow.
  /// Unless it is empty, no policy reaches more than these destinations. `none` stands for no
  /// destination.
  std::vector<std::string> ceiling;
  std::string proxy;  ///< The URL of an HTTP proxy to dial through.
};

}  // namespace airlock
