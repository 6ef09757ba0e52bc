#pragma once

#include "base/json.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(DestinationKind, ip, cidr, domain, wildcard_domain)

struct Destination {
  DestinationKind kind{};
  std::string value;  ///< A name is in lower case, with no final dot. A wildcard starts with `*.`.
  std::vector<int> ports;  ///< Empty for all.

  [[nodiscard]] bool is_name() const {
    return kind == DestinationKind::domain || kind == DestinationKind::wildcard_domain;
  }
  /// False for an address or a range.
  [[nodiscard]] bool covers_name(std::string_view name) const;
  [[nodiscard]] bool covers_port(int port) const;

  bool operator==(const Destination&) const = default;
};
BOOST_DESCRIBE_STRUCT(Destination, (), (kind, value, ports))

/// Tells an address, a range, a name and a `*.` wildcard apart by their form. Each may end in
/// `:PORT`, for which IPv6 goes in brackets. Empty if it is none of them.
std::optional<Destination> parse_destination(std::string_view text);

/// In lower case, with no final dot. Empty if it is not a host name.
std::optional<std::string> parse_host_name(std::string_view text);

}  // namespace airlock
