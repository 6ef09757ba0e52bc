#pragma once

#include <deque>

#include "network/dialer.hpp"
#include "network/dns_message.hpp"

namespace airlock {

/// Where a guest's connection really goes.
struct EgressRoute {
  std::string name;                ///< Empty if no look-up led the guest there.
  std::vector<Address> addresses;  ///< May be empty if a proxy will look the name up.
  bool allowed = false;
};

/// Answers one guest's look-ups, and remembers the name that led it to each address.
class NameService {
 public:
  struct Answer {
    std::string packet;
    bool allowed = false;
  };

  /// `rules` may change between calls, and during them.
  NameService(const Executor& executor, Dialer& dialer, const EgressRules& rules)
      : dialer_(dialer), rules_(rules), lookups_(executor, lookups_at_once) {}

  Task<Answer> answer(DnsQuery query);
  Task<EgressRoute> route_to(Address dialled);
  /// Whether the rules, as they are now, allow a route that they once did.
  [[nodiscard]] bool still_allows(const EgressRoute& route) const;

 private:
  static constexpr int lookups_at_once = 8;

  /// Only the addresses that the rules allow. No value if that leaves out all that the name has.
  Task<std::optional<std::vector<Address>>> resolve(std::string name);
  /// An allowed one if there is any. Empty if there is none.
  [[nodiscard]] std::string name_for(Address address) const;
  void remember(Address address, const std::string& name);
  Task<void> relearn_named_domains();

  Dialer& dialer_;
  const EgressRules& rules_;
  Semaphore lookups_;
  std::deque<std::pair<Address, std::string>> told_;  ///< The latest first.
  bool relearned_ = false;
};

}  // namespace airlock
