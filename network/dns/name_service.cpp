#include "network/dns/name_service.hpp"

#include <arpa/nameser.h>

#include "base/concurrency.hpp"
#include "guest/protocol/network.hpp"
#include "network/dns/resolver.hpp"

namespace airlock::net {
namespace {

constexpr std::size_t answers_remembered_max = 2048;
constexpr std::size_t domains_relearned_max = 16;

// SVCB and HTTPS records would lead clients to QUIC, or to hide the server's name. The others can
// hold addresses, which would go unchecked.
bool is_withheld(int type) {
  constexpr int svcb = 64;
  constexpr int https = 65;
  return type == svcb || type == https || (type >= ns_t_tkey && type <= ns_t_any);
}

}  // namespace

// By the name that was looked up, since a guest can claim any other.
bool NameService::is_operators_registry(const EgressRoute& route) const {
  return std::ranges::any_of(config_.operators_registries, [&](Destination rule) {
    if (route.port == any_port) rule.ports.clear();
    return !route.addresses.empty() &&
           std::ranges::all_of(route.addresses, [&](const Address& address) {
             return covers(rule, route.name, address, route.port);
           });
  });
}

Permission NameService::permission(const EgressRoute& route, std::string_view name) const {
  const auto reserved = dialer_.reserved();
  if (config_.refuses_all || std::ranges::count(reserved->service_names, name) > 0)
    return Permission::denied;
  if (is_operators_registry(route)) return Permission::open;
  if (route.addresses.empty()) return rules_.permission(name, route.port);
  Permission least = Permission::open;
  for (const Address& address : route.addresses) {
    least = std::min(least, rules_.permission(address, route.port, name, *reserved));
  }
  return least;
}

Task<std::optional<std::vector<Address>>> NameService::allowed_addresses(std::string name,
                                                                         int port) {
  if (permission({.port = port}, name) == Permission::denied) co_return std::nullopt;
  const Semaphore::Guard turn = co_await lookups_.acquire();
  std::vector<Address> addresses;
  try {
    addresses = co_await resolve(name, dialer_.has_ipv6());
  } catch (const Failure&) {
    if (!uses_proxy()) throw;  // A host behind a proxy often has no DNS of its own.
  }
  const std::size_t denied = std::erase_if(addresses, [&](const Address& address) {
    return permission({name, {address}, port}, name) == Permission::denied;
  });
  // A proxy chooses among a name's addresses by itself.
  if (denied > 0 && (addresses.empty() || uses_proxy())) co_return std::nullopt;
  co_return addresses;
}

Task<std::optional<std::vector<Address>>> NameService::addresses_to_tell(std::string name) {
  std::optional<std::vector<Address>> addresses = co_await allowed_addresses(name, any_port);
  if (!addresses) co_return addresses;
  if (uses_proxy() || std::ranges::any_of(*addresses, &Address::is_loopback))
    addresses = {stand_in_for(name)};
  for (const Address& address : *addresses) {
    std::erase(told_, std::pair(address, name));
    told_.emplace_front(address, name);
    if (told_.size() > answers_remembered_max) told_.pop_back();
  }
  co_return addresses;
}

Task<NameService::Answer> NameService::answer_with_addresses(DnsQuery query) {
  const bool wants_v6 = query.type == ns_t_aaaa;
  if (wants_v6 && (uses_proxy() || !dialer_.has_ipv6()) &&
      permission({}, *query.name) != Permission::denied) {
    co_return Answer{dns_answer(query, DnsStatus::found), true};
  }
  std::optional<std::vector<Address>> addresses = co_await addresses_to_tell(*query.name);
  if (!addresses || addresses->empty()) {
    co_return Answer{dns_answer(query, DnsStatus::no_such_name), addresses.has_value()};
  }
  std::erase_if(*addresses, [&](const Address& address) { return address.is_v6() != wants_v6; });
  co_return Answer{dns_answer(query, DnsStatus::found, *addresses), true};
}

bool NameService::allows_records_of(const std::string& name) const {
  if (const std::optional<Address> address = reverse_lookup_address(name)) {
    return permission({.addresses = {*address}}, "") != Permission::denied &&
           permission({}, name) != Permission::denied;
  }
  // A service's records, as under _xmpp._tcp.example.com, belong to the domain.
  std::string_view domain = name;
  for (int label = 0; label < 2 && domain.starts_with('_'); ++label)
    domain.remove_prefix(domain.find('.') + 1);
  const auto denies = [&](const Destination& rule) {
    return rule.covers_name(name) && rule.ports.empty();
  };
  return permission({}, name) != Permission::denied ||
         (permission({}, domain) != Permission::denied &&
          std::ranges::none_of(rules_.policy().deny, denies));
}

Task<NameService::Answer> NameService::answer_with_records(DnsQuery query) {
  if (!allows_records_of(*query.name))
    co_return Answer{dns_answer(query, DnsStatus::no_such_name), false};
  if (is_withheld(query.type)) co_return Answer{dns_answer(query, DnsStatus::found), true};
  const Semaphore::Guard turn = co_await lookups_.acquire();
  const std::optional<std::string> theirs = co_await query_records(*query.name, query.type);
  co_return Answer{
      theirs ? relayed_dns_answer(query, *theirs) : dns_answer(query, DnsStatus::no_such_name),
      true};
}

Task<NameService::Answer> NameService::answer(DnsQuery query) {
  if (!query.name) co_return Answer{dns_answer(query, DnsStatus::no_such_name), false};
  const bool wants_addresses = query.type == ns_t_a || query.type == ns_t_aaaa;
  try {
    co_return co_await (wants_addresses ? answer_with_addresses(query)
                                        : answer_with_records(query));
  } catch (const Failure&) {
    co_return Answer{dns_answer(query, DnsStatus::failed), true};
  }
}

std::string NameService::name_for(const SocketAddress& dialled) const {
  std::string latest;
  for (const auto& [told, name] : told_) {
    if (told != dialled.address()) continue;
    if (rules_.permission(name, dialled.port()) != Permission::denied) return name;
    if (latest.empty()) latest = name;
  }
  return latest;
}

// The guest may have asked another gateway, before a wake, a fork or the server's restart.
Task<void> NameService::relearn_named_domains() {
  std::vector<std::string> names;
  for (const Destination& rule : rules_.policy().allow) {
    if (rule.kind == DestinationKind::domain) names.push_back(rule.value);
  }
  co_await for_each_concurrently(
      std::min(names.size(), domains_relearned_max), lookups_at_once, [&](std::size_t index) {
        return discard(error_from(discard(addresses_to_tell(names[index]))));
      });
  relearned_ = true;
}

Task<EgressRoute> NameService::route_to(SocketAddress dialled) {
  if (!config_.operators_registries.empty() &&
      dialled.address() == parse_address(protocol::host_loopback_address)) {
    co_return EgressRoute{"localhost",
                          {asio::ip::address_v4::loopback(), asio::ip::address_v6::loopback()},
                          dialled.port()};
  }
  EgressRoute route{name_for(dialled), {dialled.address()}, dialled.port()};
  if (!relearned_ && route.name.empty() && permission(route, "") == Permission::denied) {
    co_await relearn_named_domains();
    route.name = name_for(dialled);
  }
  if (!is_stand_in(dialled.address()) || route.name.empty()) co_return route;
  // Where there is no route by name, the stand-in itself is denied, since its range is reserved.
  co_return (co_await route_to(route.name, route.port)).value_or(route);
}

Task<std::optional<EgressRoute>> NameService::route_to(std::string name, int port) {
  const std::optional<std::vector<Address>> addresses = co_await allowed_addresses(name, port);
  if (!addresses || (addresses->empty() && !uses_proxy())) co_return std::nullopt;
  co_return EgressRoute{name, *addresses, port, true};
}

}  // namespace airlock::net
