#pragma once

#include "network/address.hpp"

namespace airlock::net {

/// As much of DNS (RFC 1035) as a guest's resolver needs.

inline constexpr int dns_port = 53;

struct DnsQuery {
  std::string head;                 ///< Its header and its one question, as they came.
  std::optional<std::string> name;  ///< Empty if it is not a host name.
  int type = 0;
};

enum class DnsStatus { found = 0, failed = 2, no_such_name = 3 };

/// Empty unless the packet is a query with one question.
std::optional<DnsQuery> parse_dns_query(std::string_view packet);

std::string dns_answer(const DnsQuery& query, DnsStatus status,
                       const std::vector<Address>& addresses = {});

/// Answers with the records in `theirs`, another server's answer to the same question. Its other
/// sections are left out, since they may hold addresses that the guest must not be told.
std::string relayed_dns_answer(const DnsQuery& query, std::string_view theirs);

/// An answer that is too long for UDP becomes one that says to ask over TCP.
std::string fit_for_udp(const DnsQuery& query, std::string answer);

/// The address that a name under in-addr.arpa or ip6.arpa stands for.
std::optional<Address> reverse_lookup_address(const std::string& name);

}  // namespace airlock::net
