#pragma once

#include "base/usage.hpp"
#include "events/private_network.hpp"
#include "service/request_context.hpp"

namespace airlock {

/// What clients can learn about a sandbox's network. Refusals are thrown.
class NetworkRequests {
 public:
  explicit NetworkRequests(const RequestContext& context) : context_(context) {}

  Task<NetworkPolicy> policy(Caller caller, std::string sandbox) const;

  /// Empty if the sandbox has none, or if it cannot be read.
  Task<PrivateNetwork> private_network(Sandbox sandbox) const;

  /// The server's default egress profiles, as `changes` such as `+a -b` adjust them.
  [[nodiscard]] std::vector<EgressProfile> choose_profiles(std::string_view changes) const;

  /// Empty unless the sandbox has a gateway now.
  [[nodiscard]] std::optional<Traffic> traffic(const Sandbox& sandbox) const;

 private:
  RequestContext context_;
};

}  // namespace airlock
