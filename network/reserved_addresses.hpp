#pragma once

#include "network/address.hpp"

namespace airlock {

/// The addresses that no policy can allow.
struct ReservedAddresses {
  std::vector<AddressRange> of_host;
  std::vector<AddressRange> exceptions;  ///< Named by the operator.
  /// A wide exception, such as a whole private network, opens none of the next two. One for exactly
  /// that address does, but never on a service's own port.
  std::vector<AddressRange> of_operator;
  std::vector<SocketAddress> services;  ///< A cluster's etcd, bucket and nodes.
  std::vector<std::string> service_names;

  [[nodiscard]] bool contains(const Address& dialled, int port) const;
};

}  // namespace airlock
