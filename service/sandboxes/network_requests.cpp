#include "service/sandboxes/network_requests.hpp"

#include "actors/runners/runners.hpp"
#include "service/internals.hpp"

namespace airlock {

Task<NetworkPolicy> NetworkRequests::policy(Caller caller, std::string sandbox) const {
  co_return policy_of(co_await context_.sandboxes.get(std::move(caller), std::move(sandbox)),
                      context_.services.settings.egress);
}

std::optional<Traffic> NetworkRequests::traffic(const Sandbox& sandbox) const {
  const SandboxRunner* runner = context_.runners.sandbox_runner(sandbox.id);
  return runner != nullptr ? runner->traffic() : std::nullopt;
}

}  // namespace airlock
