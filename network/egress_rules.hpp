#pragma once

#include "events/network_policy.hpp"
#include "network/reserved_addresses.hpp"

namespace airlock {

enum class Permission {
  denied,
  by_name,  ///< Only TCP, and only for allowed server names and HTTP hosts.
  open,
};

/// Asks whether there is some port that the rules allow.
inline constexpr int any_port = 0;

/// A policy, as decisions. They touch no network.
class EgressRules {
 public:
  /// Whatever is allowed must be allowed by `ceiling` too, if there is one. That must outlive this.
  explicit EgressRules(NetworkPolicy policy, const EgressRules* ceiling = nullptr);

  [[nodiscard]] const NetworkPolicy& policy() const { return policy_; }

  /// For a name whose address is not known.
  [[nodiscard]] Permission permission(std::string_view name, int port) const;
  /// `name` is what the guest asked for, or empty.
  [[nodiscard]] Permission permission(const Address& address, int port, std::string_view name,
                                      const ReservedAddresses& reserved) const;
  [[nodiscard]] bool allows_name(std::string_view name) const {
    return permission(name, any_port) != Permission::denied;
  }
  /// Whether an allow rule has the address, as opposed to the default.
  [[nodiscard]] bool lists(const Address& address, int port) const;

 private:
  using AddressRules = std::vector<std::pair<AddressRange, Destination>>;

  [[nodiscard]] Permission own_permission(std::string_view name, int port) const;
  [[nodiscard]] Permission own_permission(const Address& address, int port,
                                          std::string_view name) const;

  NetworkPolicy policy_;
  const EgressRules* ceiling_;
  AddressRules allowed_ranges_;
  AddressRules denied_ranges_;
};

/// Whether `rule` is for this name, or, if it is an address's rule, for this address.
bool covers(const Destination& rule, std::string_view name, const Address& address, int port);

}  // namespace airlock
