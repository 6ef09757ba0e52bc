#include "cli/flags/network_flags.hpp"

#include "events/destination.hpp"
#include "http/native/network_policy.hpp"

namespace airlock::cli {

Json policy_from_flags(bool internet, const std::vector<std::string>& allow) {
  if (!internet && allow.empty()) return {};
  NetworkPolicy policy{.allows_by_default = internet};
  for (const std::string& text : allow) {
    const std::optional<Destination> destination = parse_destination(text);
    if (!destination) {
      throw Failure(
          Errc::invalid_request,
          "--allow " + text + ": give a domain, *.domain, address or CIDR, with no scheme or port");
    }
    policy.allow.push_back(*destination);
  }
  return http::native::describe_network_policy(policy);
}

}  // namespace airlock::cli
