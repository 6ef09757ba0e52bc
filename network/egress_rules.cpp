#include "network/egress_rules.hpp"

#include "base/crypto.hpp"

namespace airlock {
namespace {

// 198.18.0.0/15, which is set aside for benchmarks and is never routed.
constexpr std::uint32_t first_stand_in = 0xc6120000;
constexpr std::uint32_t stand_in_count = 1 << 17;

bool is_in(const std::vector<AddressRange>& ranges, Address address) {
  return std::ranges::any_of(ranges, [&](const AddressRange& range) {
    return (address.to_uint() & range.netmask().to_uint()) == range.network().to_uint();
  });
}

std::vector<AddressRange> ranges_in(const std::vector<Destination>& destinations) {
  std::vector<AddressRange> ranges;
  for (const Destination& destination : destinations) {
    if (const auto range = parse_range(destination.value)) ranges.push_back(*range);
  }
  return ranges;
}

bool is_named_in(const std::vector<Destination>& destinations, std::string_view name) {
  return std::ranges::any_of(destinations, [&](const Destination& destination) {
    if (destination.kind == DestinationKind::domain) return name == destination.value;
    return destination.kind == DestinationKind::wildcard_domain &&
           name.ends_with(std::string_view(destination.value).substr(1));
  });
}

}  // namespace

bool ReservedAddresses::contains(Address address) const {
  static const std::vector<AddressRange> special = [] {
    std::vector<AddressRange> ranges;
    // The last is Azure's address for a VM's own host, which looks public.
    for (const char* range : {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8",
                              "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
                              "198.18.0.0/15", "224.0.0.0/3", "168.63.129.16"}) {
      ranges.push_back(parse_range(range).value());
    }
    return ranges;
  }();
  if (is_in(exceptions, address)) return false;
  return is_in(special, address) || std::ranges::count(of_host, address) > 0;
}

EgressRules::EgressRules(NetworkPolicy policy, const EgressRules* ceiling)
    : policy_(std::move(policy)),
      ceiling_(ceiling),
      allowed_ranges_(ranges_in(policy_.allow)),
      denied_ranges_(ranges_in(policy_.deny)) {}

bool EgressRules::allows_name(std::string_view name) const {
  if (ceiling_ != nullptr && !ceiling_->allows_name(name)) return false;
  return own_rules_allow(name);
}

bool EgressRules::own_rules_allow(std::string_view name) const {
  return !is_named_in(policy_.deny, name) &&
         (policy_.allows_by_default || is_named_in(policy_.allow, name));
}

bool EgressRules::allows(Address address, std::string_view name,
                         const ReservedAddresses& reserved) const {
  if (reserved.contains(address)) return false;
  if (ceiling_ != nullptr && !ceiling_->allows(address, name, reserved)) return false;
  const bool listed = is_in(allowed_ranges_, address);
  if (is_in(denied_ranges_, address)) {
    return policy_.allow_prevails && (listed || is_named_in(policy_.allow, name));
  }
  if (listed) return true;
  return name.empty() ? policy_.allows_by_default : own_rules_allow(name);
}

// The address depends only on the name, so a guest's cached answer stays valid after a wake or
// fork.
Address stand_in_for(std::string_view name) {
  std::uint32_t number = 0;
  std::memcpy(&number, sha256(name).data(), sizeof number);
  return Address(first_stand_in + number % stand_in_count);
}

bool is_stand_in(Address address) { return address.to_uint() - first_stand_in < stand_in_count; }

}  // namespace airlock
