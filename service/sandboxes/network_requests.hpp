#pragma once

#include "base/usage.hpp"
#include "service/request_context.hpp"

namespace airlock {

/// What clients can learn about a sandbox's network. Refusals are thrown.
class NetworkRequests {
 public:
  explicit NetworkRequests(const RequestContext& context) : context_(context) {}

  Task<NetworkPolicy> policy(Caller caller, std::string sandbox) const;

  /// Empty unless the sandbox has a gateway now.
  [[nodiscard]] std::optional<Traffic> traffic(const Sandbox& sandbox) const;

 private:
  RequestContext context_;
};

}  // namespace airlock
