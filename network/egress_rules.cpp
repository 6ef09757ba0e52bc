#include "network/egress_rules.hpp"

namespace airlock {
namespace {

bool allowance_applies(const Destination& rule, int port) {
  return port == any_port || rule.covers_port(port);
}

bool is_allowed_by(const std::vector<Destination>& rules, std::string_view name, int port) {
  return std::ranges::any_of(rules, [&](const Destination& rule) {
    return rule.covers_name(name) && allowance_applies(rule, port);
  });
}

}  // namespace

EgressRules::EgressRules(NetworkPolicy policy, const EgressRules* ceiling)
    : policy_(std::move(policy)), ceiling_(ceiling) {
  const auto add = [](AddressRules& rules, const Destination& rule) {
    if (const auto range = AddressRange::parse(rule.value)) rules.emplace_back(*range, rule);
  };
  for (const Destination& rule : policy_.allow) add(allowed_ranges_, rule);
  for (const Destination& rule : policy_.deny) add(denied_ranges_, rule);
  if (policy_.dns_servers && std::ranges::any_of(policy_.allow, &Destination::is_name)) {
    for (const std::string& server : *policy_.dns_servers) add(allowed_ranges_, {.value = server});
  }
}

bool EgressRules::lists(const Address& address, int port) const {
  return std::ranges::any_of(allowed_ranges_, [&](const auto& rule) {
    return rule.first.contains(address) && allowance_applies(rule.second, port);
  });
}

Permission EgressRules::own_permission(std::string_view name, int port) const {
  const auto denies = [&](const Destination& rule) {
    return rule.covers_name(name) && rule.covers_port(port);
  };
  if (std::ranges::any_of(policy_.deny, denies)) return Permission::denied;
  if (policy_.allows_by_default) return Permission::open;
  return is_allowed_by(policy_.allow, name, port) ? Permission::by_name : Permission::denied;
}

Permission EgressRules::own_permission(const Address& address, int port,
                                       std::string_view name) const {
  // Whoever denies 0.0.0.0/0 means everything, IPv6 too.
  const bool is_denied = std::ranges::any_of(denied_ranges_, [&](const auto& rule) {
    return (rule.first.contains(address) || rule.first.is_all_of_v4()) &&
           rule.second.covers_port(port);
  });
  if (is_denied && !policy_.allow_prevails) return Permission::denied;
  if (lists(address, port)) return Permission::open;
  if (!is_denied) return own_permission(name, port);
  return is_allowed_by(policy_.allow, name, port) ? Permission::by_name : Permission::denied;
}

Permission EgressRules::permission(std::string_view name, int port) const {
  const Permission own = own_permission(name, port);
  return ceiling_ != nullptr ? std::min(own, ceiling_->own_permission(name, port)) : own;
}

Permission EgressRules::permission(const Address& address, int port, std::string_view name,
                                   const ReservedAddresses& reserved) const {
  if (reserved.contains(address, port)) return Permission::denied;
  const Address target = final_address(address);
  const Permission own = own_permission(target, port, name);
  return ceiling_ != nullptr ? std::min(own, ceiling_->own_permission(target, port, name)) : own;
}

bool covers(const Destination& rule, std::string_view name, const Address& address, int port) {
  if (!rule.covers_port(port)) return false;
  if (rule.is_name()) return rule.covers_name(name);
  const std::optional<AddressRange> range = AddressRange::parse(rule.value);
  return range && range->contains(address);
}

}  // namespace airlock
