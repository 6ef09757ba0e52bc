#include "actors/runners/sandbox_network.hpp"

namespace airlock {

NetworkPolicy policy_of(const Sandbox& sandbox, const EgressSettings& settings) {
  if (sandbox.spec.network) return *sandbox.spec.network;
  if (!sandbox.provision && !sandbox.ancestry) return {};  // Its template is not known yet.
  const Provision& provision = sandbox.provision ? *sandbox.provision : sandbox.ancestry->provision;
  return provision.network.value_or(NetworkPolicy{settings.allows_by_default});
}

void SandboxNetwork::observe(const Sandbox& sandbox) {
  policy_ = policy_of(sandbox, services_.settings.egress);
  if (gateway_) gateway_->configure({policy_});
}

Task<void> SandboxNetwork::open(Path folder) {
  if (gateway_) co_return;
  std::optional<EgressSockets> sockets =
      co_await services_.vmm.open_egress_sockets(std::move(folder));
  if (sockets) open(std::move(*sockets));
}

void SandboxNetwork::open(EgressSockets sockets) {
  gateway_.emplace(services_.runtime, dialer_, std::move(sockets), GatewayConfig{policy_},
                   [&services = services_, id = id_](NetworkObserved observed) {
                     spawn(services.runtime.io,
                           discard(services.entities.submit(id, std::move(observed), {})));
                   });
}

void SandboxNetwork::close() {
  if (gateway_) gateway_->flush();
  gateway_.reset();
}

std::optional<Traffic> SandboxNetwork::traffic() const {
  return gateway_ ? std::optional(gateway_->traffic()) : std::nullopt;
}

}  // namespace airlock
