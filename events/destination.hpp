#pragma once

#include <boost/asio/ip/network_v4.hpp>

#include "events/network_policy.hpp"

namespace airlock {

/// Tells an address, a range, a name and a `*.` wildcard apart by their form. Empty if it is none.
std::optional<Destination> parse_destination(std::string_view text);

/// In lower case, with no final dot. Empty if it is not a host name.
std::optional<std::string> parse_host_name(std::string_view text);

/// An IPv4 address or CIDR range.
std::optional<boost::asio::ip::network_v4> parse_range(const std::string& text);

}  // namespace airlock
