#include "network/name_service.hpp"

namespace airlock {
namespace {

constexpr std::size_t answers_remembered_max = 2048;
constexpr int domains_relearned_max = 16;

}  // namespace

Task<std::optional<std::vector<Address>>> NameService::resolve(std::string name) {
  const Semaphore::Guard turn = co_await lookups_.acquire();
  std::vector<Address> addresses;
  try {
    addresses = co_await dialer_.resolve(name);
  } catch (const Failure&) {
    if (!dialer_.uses_proxy()) throw;  // A host behind a proxy often has no DNS of its own.
  }
  const std::size_t denied = std::erase_if(addresses, [&](Address address) {
    return !rules_.allows(address, name, dialer_.reserved());
  });
  // A proxy chooses among a name's addresses by itself.
  if (denied > 0 && (addresses.empty() || dialer_.uses_proxy())) co_return std::nullopt;
  co_return addresses;
}

Task<NameService::Answer> NameService::answer(DnsQuery query) {
  const Answer refusal{dns_answer(query, DnsStatus::no_such_name), false};
  if (!query.name || !rules_.allows_name(*query.name)) co_return refusal;
  if (!query.wants_address) co_return Answer{dns_answer(query, DnsStatus::found), true};

  std::optional<std::vector<Address>> addresses;
  try {
    addresses = co_await resolve(*query.name);
  } catch (const Failure&) {
    co_return Answer{dns_answer(query, DnsStatus::failed), true};
  }
  if (!addresses) co_return refusal;
  if (dialer_.uses_proxy() || std::ranges::any_of(*addresses, &Address::is_loopback)) {
    addresses = {stand_in_for(*query.name)};
  }
  for (const Address& address : *addresses) remember(address, *query.name);
  const DnsStatus status = addresses->empty() ? DnsStatus::no_such_name : DnsStatus::found;
  co_return Answer{dns_answer(query, status, *addresses), true};
}

void NameService::remember(Address address, const std::string& name) {
  std::erase(told_, std::pair(address, name));
  told_.emplace_front(address, name);
  if (told_.size() > answers_remembered_max) told_.pop_back();
}

std::string NameService::name_for(Address address) const {
  std::string latest;
  for (const auto& [told, name] : told_) {
    if (told != address) continue;
    if (rules_.allows_name(name)) return name;
    if (latest.empty()) latest = name;
  }
  return latest;
}

// The guest may have asked another gateway, before a wake, a fork or the server's restart.
Task<void> NameService::relearn_named_domains() {
  int left = domains_relearned_max;
  for (const NetworkPolicy policy = rules_.policy();
       const auto& [kind, name, ports] : policy.allow) {
    if (kind != DestinationKind::domain || left-- <= 0) continue;
    co_await answer(
        {.head = std::string(dns_header_bytes, 0), .name = name, .wants_address = true});
  }
  relearned_ = true;
}

Task<EgressRoute> NameService::route_to(Address dialled) {
  const bool is_clear = rules_.allows(dialled, "", dialer_.reserved());
  if (!is_clear && !relearned_ && name_for(dialled).empty()) co_await relearn_named_domains();
  EgressRoute route{name_for(dialled), {dialled}};
  if (is_stand_in(dialled) && !route.name.empty() && rules_.allows_name(route.name)) {
    const std::optional<std::vector<Address>> addresses = co_await resolve(route.name);
    if (!addresses) co_return route;
    route.addresses = *addresses;
  }
  route.allowed = still_allows(route);
  co_return route;
}

bool NameService::still_allows(const EgressRoute& route) const {
  if (route.addresses.empty()) return rules_.allows_name(route.name);
  return std::ranges::all_of(route.addresses, [&](Address address) {
    return rules_.allows(address, route.name, dialer_.reserved());
  });
}

}  // namespace airlock
