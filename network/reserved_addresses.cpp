#include "network/reserved_addresses.hpp"

namespace airlock {
namespace {

bool is_special_purpose(const Address& address) {
  static const std::vector<AddressRange> special = [] {
    std::vector<AddressRange> ranges;
    for (const char* range :
         {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
          "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
          // These look public: Azure's address for a VM's own host, and GKE's Services.
          "168.63.129.16", "34.118.224.0/20", "2600:2d00:0:4::/64",
          // All but global unicast, and in it Teredo and 6to4, which carry an IPv4 address.
          "::/3", "4000::/2", "8000::/1", "2001::/32", "2002::/16"}) {
      ranges.push_back(AddressRange::parse(range).value());
    }
    return ranges;
  }();
  return is_in(special, address);
}

}  // namespace

bool ReservedAddresses::contains(const Address& dialled, int port) const {
  const Address address = final_address(dialled);
  bool is_guarded = is_in(of_operator, address);
  for (const SocketAddress& service : services) {
    if (final_address(service.address()) != address) continue;
    if (service.port() == port) return true;
    is_guarded = true;
  }
  const bool is_excepted = std::ranges::any_of(exceptions, [&](const AddressRange& range) {
    return range.contains(address) && (!is_guarded || range.is_one_address());
  });
  return !is_excepted && (is_guarded || is_special_purpose(address) || is_in(of_host, address));
}

}  // namespace airlock
