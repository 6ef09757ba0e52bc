#pragma once

#include "base/json.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(Transport, tcp, dns, udp)

/// Connections or look-ups that were all alike.
struct NetworkAttempts {
  Transport transport{};
  /// What TLS or HTTP asked for, or else what the guest looked up to get the address. May be empty.
  std::string name;
  std::string address;  ///< Empty for a look-up.
  int port = 0;
  bool allowed = false;
  std::uint64_t count = 0;  ///< 0 if the row only has more bytes of earlier connections.
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
  std::string failure;  ///< Why the connection did not come about, where the rest does not say.
};
BOOST_DESCRIBE_STRUCT(NetworkAttempts, (),
                      (transport, name, address, port, allowed, count, sent_bytes, received_bytes,
                       failure))

/// All attempts at one name, or at one address if they had no name.
struct HostAttempts {
  std::string host;
  bool allowed = false;
  std::uint64_t count = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(HostAttempts, (), (host, allowed, count, sent_bytes, received_bytes))

/// Intercepted requests that were all alike.
struct InterceptedRequests {
  std::string name;
  std::string method;
  std::string path;                  ///< With no query.
  int status = 0;                    ///< 0 if no answer came.
  std::vector<std::string> secrets;  ///< The names of those that the gateway added.
  std::uint64_t count = 0;
};
BOOST_DESCRIBE_STRUCT(InterceptedRequests, (), (name, method, path, status, secrets, count))

struct NetworkObserved {
  static constexpr std::string_view type = "sandbox.network_observed";
  std::vector<NetworkAttempts> attempts;
  /// How many did not fit into `attempts`. `other_hosts` says where they went.
  std::uint64_t other_allowed = 0;
  std::uint64_t other_denied = 0;
  std::vector<HostAttempts> other_hosts;
  std::vector<InterceptedRequests> requests;
  std::uint64_t other_requests = 0;
};
BOOST_DESCRIBE_STRUCT(NetworkObserved, (),
                      (attempts, other_allowed, other_denied, other_hosts, requests,
                       other_requests))

}  // namespace airlock
