#pragma once

#include <boost/asio/ip/tcp.hpp>

#include "base/clock.hpp"
#include "base/usage.hpp"
#include "events/network_record.hpp"
#include "network/gateway_config.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

class Dialer;

/// One guest's only way out. It answers the guest's look-ups, and dials for it where its policy
/// allows. All of that runs on one data thread, so a guest cannot take more than one core.
/// This handle is for the I/O thread only. Dropping it cuts every connection, and soon after
/// reports what is left.
class Gateway {
 public:
  using Reporter = std::function<void(NetworkObserved)>;
  /// Takes a connection to one of the ports of volumes, which no policy binds.
  using VolumeAcceptor = std::function<void(int port, asio::ip::tcp::socket guest)>;

  Gateway(const Runtime& runtime, Dialer& dialer, EgressSockets sockets, GatewayConfig config,
          Reporter report, VolumeAcceptor accept_volume = {});
  Gateway(const Gateway&) = delete;
  Gateway& operator=(const Gateway&) = delete;
  ~Gateway();

  /// It binds whatever the guest sends from now on, and cuts the connections that it denies.
  void configure(GatewayConfig config);
  /// Reports all that has been gathered so far, without waiting for the timer.
  void flush();
  [[nodiscard]] Traffic traffic() const;

 private:
  class Reports;
  class Worker;

  Executor io_;
  Executor thread_;
  std::shared_ptr<Reports> reports_;
  std::shared_ptr<Worker> worker_;
  GatewayConfig config_;
};

}  // namespace airlock
