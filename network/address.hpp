#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <optional>

namespace airlock {

using Address = boost::asio::ip::address;
using SocketAddress = boost::asio::ip::tcp::endpoint;

std::optional<Address> parse_address(const std::string& text);

/// The IPv4 address that a mapped or NAT64 address leads to. Any other stays as it is.
Address final_address(const Address& address);

class AddressRange {
 public:
  /// From an address, or a range in CIDR notation.
  static std::optional<AddressRange> parse(const std::string& text);
  explicit AddressRange(const Address& address);

  /// A range has addresses of one version of IP only.
  [[nodiscard]] bool contains(const Address& address) const;
  [[nodiscard]] bool is_one_address() const { return prefix_bits_ == 128; }
  [[nodiscard]] bool is_all_of_v4() const { return first_.is_v4_mapped() && prefix_bits_ == 96; }

 private:
  boost::asio::ip::address_v6 first_;  ///< Mapped, for IPv4.
  unsigned short prefix_bits_ = 128;
};

bool is_in(const std::vector<AddressRange>& ranges, const Address& address);

/// What a guest is told for a name whose own address it could not dial, or that has none here.
Address stand_in_for(std::string_view name);
bool is_stand_in(const Address& address);

}  // namespace airlock
