#pragma once

#include "events/destination.hpp"
#include "events/network_policy.hpp"

namespace airlock {

using Address = boost::asio::ip::address_v4;
using AddressRange = boost::asio::ip::network_v4;

/// The addresses that no policy can allow.
struct ReservedAddresses {
  std::vector<Address> of_host;
  std::vector<AddressRange> exceptions;  ///< Named by the operator.

  [[nodiscard]] bool contains(Address address) const;
};

/// A policy, as decisions. They touch no network.
class EgressRules {
 public:
  /// Whatever is allowed must be allowed by `ceiling` too, if there is one. That must outlive this.
  explicit EgressRules(NetworkPolicy policy, const EgressRules* ceiling = nullptr);

  [[nodiscard]] const NetworkPolicy& policy() const { return policy_; }

  [[nodiscard]] bool allows_name(std::string_view name) const;
  /// `name` is what the guest looked up to get the address, or empty.
  [[nodiscard]] bool allows(Address address, std::string_view name,
                            const ReservedAddresses& reserved) const;

 private:
  [[nodiscard]] bool own_rules_allow(std::string_view name) const;

  NetworkPolicy policy_;
  const EgressRules* ceiling_;
  std::vector<AddressRange> allowed_ranges_;
  std::vector<AddressRange> denied_ranges_;
};

/// What a guest is told for a name whose own address it could not dial, or that has none here.
Address stand_in_for(std::string_view name);
bool is_stand_in(Address address);

}  // namespace airlock
