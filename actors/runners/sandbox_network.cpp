#include "actors/runners/sandbox_network.hpp"

#include <spdlog/spdlog.h>

#include "events/log/json_file.hpp"

namespace airlock {

NetworkPolicy policy_of(const Sandbox& sandbox, const EgressSettings& settings) {
  if (sandbox.spec.network) return *sandbox.spec.network;
  if (!sandbox.provision && !sandbox.ancestry) return {};  // Its template is not known yet.
  const Provision& provision = sandbox.provision ? *sandbox.provision : sandbox.ancestry->provision;
  return provision.network.value_or(NetworkPolicy{settings.allows_by_default});
}

NetworkGrant grant_of(const Sandbox& sandbox, const EgressSettings& settings) {
  return {policy_of(sandbox, settings), sandbox.spec.secrets, sandbox.spec.egress_profiles};
}

void SandboxNetwork::observe(const Sandbox& sandbox) {
  incarnation_ = sandbox.incarnation;
  NetworkGrant grant = grant_of(sandbox, services_.settings.egress);
  if (grant == grant_) return;
  if (const auto& summary = grant.policy.private_part; summary != grant_.policy.private_part)
    private_part_ = summary ? services_.vault.offered(summary->id) : nullptr;
  grant_ = std::move(grant);
  configure();
}

void SandboxNetwork::note_secrets_of(const std::string& tenant) {
  if (tenant == tenant_) configure();
}

Task<void> SandboxNetwork::load() {
  const std::optional<PrivateNetworkSummary> summary = grant_.policy.private_part;
  if (!summary || private_part_) co_return;
  try {
    const Vault::SharedNetwork read =
        co_await services_.on_pool([&] { return services_.vault.read(id_, summary->id); });
    if (summary == grant_.policy.private_part) private_part_ = read;
    configure();
  } catch (const Failure& failure) {
    if (!is_damaged_file(failure.error())) throw;
    if (private_part_ || summary != grant_.policy.private_part) co_return;
    spdlog::error("{} reaches nothing until its network settings are set again: {}", id_,
                  failure.what());
  }
}

void SandboxNetwork::open_to(std::vector<Destination> registries) {
  registries_ = std::move(registries);
  configure();
}

void SandboxNetwork::configure() {
  GatewayConfig config =
      resolve_gateway(grant_, private_part_.get(), services_.vault.secrets_of(tenant_));
  config.operators_registries = registries_;
  if (config == config_) return;
  config_ = std::move(config);
  if (gateway_) gateway_->configure(config_);
}

Task<void> SandboxNetwork::open(Path folder) {
  if (gateway_) co_return;
  std::optional<EgressSockets> sockets =
      co_await services_.vmm.open_egress_sockets(std::move(folder));
  if (sockets) open(std::move(*sockets));
}

void SandboxNetwork::open(EgressSockets sockets) {
  const auto report = [&services = services_, id = id_](NetworkObserved observed) {
    spawn(services.runtime.io, discard(services.entities.submit(id, std::move(observed), {})));
  };
  const auto accept_volume = [weak = std::weak_ptr(volumes_), incarnation = incarnation_](
                                 int port, asio::ip::tcp::socket guest) {
    if (const auto volumes = weak.lock()) volumes->accept(incarnation, port, std::move(guest));
  };
  gateway_.emplace(services_.runtime, dialer_, std::move(sockets), config_, report, accept_volume);
}

void SandboxNetwork::close() {
  if (gateway_) gateway_->flush();
  gateway_.reset();
  volumes_->cut_all();
}

std::optional<Traffic> SandboxNetwork::traffic() const {
  return gateway_ ? std::optional(gateway_->traffic()) : std::nullopt;
}

}  // namespace airlock
