#pragma once

#include "network/dialer.hpp"
#include "network/dns/dns_message.hpp"
#include "network/gateway_config.hpp"

namespace airlock::net {

/// Where a guest's connection really goes.
struct EgressRoute {
  std::string name;                ///< Empty if no look-up led the guest there.
  std::vector<Address> addresses;  ///< May be empty if a proxy will look the name up.
  int port = 0;
  bool is_stand_in = false;  ///< The guest has dialled the name, and none of its addresses.
};

/// Answers one guest's look-ups, and remembers the name that led it to each address.
class NameService {
 public:
  struct Answer {
    std::string packet;
    bool allowed = false;
  };

  /// `config` and `rules` may change between calls, and during them.
  NameService(const Executor& executor, Dialer& dialer, const GatewayConfig& config,
              const EgressRules& rules)
      : dialer_(dialer), config_(config), rules_(rules), lookups_(executor, lookups_at_once) {}

  Task<Answer> answer(DnsQuery query);
  Task<EgressRoute> route_to(SocketAddress dialled);
  /// No value if the rules do not allow the name, or it has no address.
  Task<std::optional<EgressRoute>> route_to(std::string name, int port);
  /// What the rules, as they are now, say to asking for `name` over the route.
  [[nodiscard]] Permission permission(const EgressRoute& route, std::string_view name) const;
  [[nodiscard]] bool is_operators_registry(const EgressRoute& route) const;

 private:
  static constexpr int lookups_at_once = 16;

  [[nodiscard]] bool uses_proxy() const { return dialer_.uses_proxy() || config_.proxy; }
  /// Only the addresses that the rules allow. No value if that leaves out all that the name has.
  Task<std::optional<std::vector<Address>>> allowed_addresses(std::string name, int port);
  /// Like allowed_addresses(), but returns and remembers what the guest is to dial.
  Task<std::optional<std::vector<Address>>> addresses_to_tell(std::string name);
  Task<Answer> answer_with_addresses(DnsQuery query);
  Task<Answer> answer_with_records(DnsQuery query);
  [[nodiscard]] bool allows_records_of(const std::string& name) const;
  /// An allowed one if there is any. Empty if there is none.
  [[nodiscard]] std::string name_for(const SocketAddress& dialled) const;
  Task<void> relearn_named_domains();

  Dialer& dialer_;
  const GatewayConfig& config_;
  const EgressRules& rules_;
  Semaphore lookups_;
  std::deque<std::pair<Address, std::string>> told_;  ///< The latest first.
  bool relearned_ = false;
};

}  // namespace airlock::net
