#pragma once

#include "base/clock.hpp"
#include "base/usage.hpp"
#include "events/network_policy.hpp"
#include "events/network_record.hpp"
#include "network/gateway_config.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

class Dialer;

/// One guest's only way out. It answers the guest's look-ups, and dials for it where its policy
/// allows. Dropping it cuts every connection. For the I/O thread only.
class Gateway {
 public:
  using Reporter = std::function<void(NetworkObserved)>;

  Gateway(const Runtime& runtime, Dialer& dialer, EgressSockets sockets, GatewayConfig config,
          Reporter report);
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();

  /// Cuts the connections that the new policy denies.
  void configure(GatewayConfig config);
  /// Reports the attempts that have been gathered so far, without waiting for the timer.
  void flush();
  [[nodiscard]] Traffic traffic() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace airlock
