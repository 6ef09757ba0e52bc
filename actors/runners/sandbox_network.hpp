#pragma once

#include "actors/runners/services.hpp"
#include "network/dialer.hpp"
#include "network/gateway.hpp"

namespace airlock {

/// The policy that binds a sandbox: its own, or its template's, or the server's.
NetworkPolicy policy_of(const Sandbox& sandbox, const EgressSettings& settings);

/// Keeps a gateway open for a sandbox's VM, under the sandbox's latest policy.
class SandboxNetwork {
 public:
  SandboxNetwork(const Services& services, Dialer& dialer, const Sandbox& sandbox)
      : services_(services), dialer_(dialer), id_(sandbox.id) {
    observe(sandbox);
  }

  void observe(const Sandbox& sandbox);

  /// Opens the gateway for the VM in `folder`. Does nothing if it is open, or the VM has no
  /// network.
  Task<void> open(Path folder);
  void open(EgressSockets sockets);
  void close();

  /// Whether the guest has to trust authority().
  [[nodiscard]] bool intercepts() const { return policy_.intercepts_all; }
  /// The certificate of the gateway's authority, in PEM.
  [[nodiscard]] const std::string& authority() const { return dialer_.authority().certificate(); }
  /// Empty unless the gateway is open.
  [[nodiscard]] std::optional<Traffic> traffic() const;

 private:
  const Services& services_;
  Dialer& dialer_;
  std::string id_;
  NetworkPolicy policy_;
  std::optional<Gateway> gateway_;
};

}  // namespace airlock
