#pragma once

#include "actors/runners/sandbox_volumes.hpp"
#include "actors/runners/services.hpp"
#include "actors/runners/vault.hpp"
#include "events/sandbox_status.hpp"
#include "network/dialer.hpp"
#include "network/gateway.hpp"

namespace airlock {

/// The policy that binds a sandbox: its own, or its template's, or the server's.
NetworkPolicy policy_of(const Sandbox& sandbox, const EgressSettings& settings);
NetworkGrant grant_of(const Sandbox& sandbox, const EgressSettings& settings);

/// Keeps a gateway open for a sandbox's VM, under the sandbox's latest policy and secrets.
class SandboxNetwork {
 public:
  SandboxNetwork(const Services& services, Dialer& dialer, const Sandbox& sandbox)
      : services_(services),
        dialer_(dialer),
        id_(sandbox.id),
        tenant_(served_tenant(sandbox)),
        volumes_(std::make_shared<SandboxVolumes>(services, sandbox)) {
    observe(sandbox);
  }

  void observe(const Sandbox& sandbox);
  /// Call it when a secret of `tenant` has changed.
  void note_secrets_of(const std::string& tenant);
  /// Reads the policy's private part, unless this has it. Until then the gateway refuses all.
  Task<void> load();
  /// See GatewayConfig::operators_registries. It lasts until the server stops, as a build does.
  void open_to(std::vector<Destination> registries);

  /// Opens the gateway for the VM in `folder`. Does nothing if it is open, or the VM has no
  /// network.
  Task<void> open(Path folder);
  void open(EgressSockets sockets);
  void close();

  /// Whether the guest has to trust authority().
  [[nodiscard]] bool intercepts() const { return config_.intercepts(); }
  /// The certificate of the gateway's authority, in PEM.
  [[nodiscard]] const std::string& authority() const { return dialer_.authority().certificate(); }
  [[nodiscard]] const SandboxVolumes& volumes() const { return *volumes_; }
  /// Empty unless the gateway is open.
  [[nodiscard]] std::optional<Traffic> traffic() const;

 private:
  void configure();

  const Services& services_;
  Dialer& dialer_;
  std::string id_;
  std::string tenant_;  ///< Whose secrets it uses.
  std::string incarnation_;
  std::shared_ptr<SandboxVolumes> volumes_;
  NetworkGrant grant_;
  std::vector<Destination> registries_;
  Vault::SharedNetwork private_part_;
  GatewayConfig config_;
  std::optional<Gateway> gateway_;
};

}  // namespace airlock
