#include "network/address.hpp"

#include <boost/asio/ip/network_v4.hpp>
#include <boost/asio/ip/network_v6.hpp>

#include "base/crypto.hpp"

namespace airlock {
namespace {

namespace ip = boost::asio::ip;

// 198.18.0.0/15 is set aside for benchmarks, and is never routed.
constexpr std::uint32_t first_stand_in = 0xc6120000;
constexpr std::uint32_t stand_in_count = 1 << 17;

ip::address_v6 as_v6(const Address& address) {
  return address.is_v4() ? make_address_v6(ip::v4_mapped, address.to_v4())
                         : ip::address_v6(address.to_v6().to_bytes());
}

}  // namespace

std::optional<Address> parse_address(const std::string& text) {
  boost::system::error_code error;
  const Address address = ip::make_address(text, error);
  return error ? std::nullopt : std::optional(address);
}

Address final_address(const Address& address) {
  static const AddressRange nat64 = AddressRange::parse("64:ff9b::/96").value();
  if (address.is_v4() || !(address.to_v6().is_v4_mapped() || nat64.contains(address)))
    return address;
  const auto bytes = address.to_v6().to_bytes();
  return ip::address_v4({bytes[12], bytes[13], bytes[14], bytes[15]});
}

AddressRange::AddressRange(const Address& address) : first_(as_v6(address)) {}

std::optional<AddressRange> AddressRange::parse(const std::string& text) {
  if (const std::optional<Address> address = parse_address(text)) return AddressRange(*address);
  boost::system::error_code error;
  const ip::network_v4 v4 = ip::make_network_v4(text, error);
  const ip::network_v6 whole = error ? ip::make_network_v6(text, error)
                                     : ip::network_v6(as_v6(v4.address()), 96 + v4.prefix_length());
  if (error) return std::nullopt;
  AddressRange range(whole.network());
  range.prefix_bits_ = whole.prefix_length();
  return range;
}

bool AddressRange::contains(const Address& address) const {
  const ip::address_v6 wide = as_v6(address);
  return wide.is_v4_mapped() == first_.is_v4_mapped() &&
         ip::network_v6(wide, prefix_bits_).network() == first_;
}

bool is_in(const std::vector<AddressRange>& ranges, const Address& address) {
  return std::ranges::any_of(ranges,
                             [&](const AddressRange& range) { return range.contains(address); });
}

// The address depends only on the name, so a guest's cached answer stays valid after a wake or
// fork.
Address stand_in_for(std::string_view name) {
  std::uint32_t number = 0;
  std::memcpy(&number, sha256(name).data(), sizeof number);
  return ip::address_v4(first_stand_in + number % stand_in_count);
}

bool is_stand_in(const Address& address) {
  return address.is_v4() && address.to_v4().to_uint() - first_stand_in < stand_in_count;
}

}  // namespace airlock
