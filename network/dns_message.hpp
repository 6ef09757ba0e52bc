#pragma once

#include "network/egress_rules.hpp"

/// As much of DNS (RFC 1035) as a guest's resolver needs.
namespace airlock {

inline constexpr std::size_t dns_header_bytes = 12;

struct DnsQuery {
  std::string head;                 ///< Its header and its one question, as they came.
  std::optional<std::string> name;  ///< Empty if it is not a host name.
  bool wants_address = false;
};

enum class DnsStatus { found = 0, failed = 2, no_such_name = 3 };

/// Empty unless the packet is a query with one question.
std::optional<DnsQuery> parse_dns_query(std::string_view packet);

/// It has as many of the addresses as fit a plain UDP answer.
std::string dns_answer(const DnsQuery& query, DnsStatus status,
                       const std::vector<Address>& addresses = {});

}  // namespace airlock
