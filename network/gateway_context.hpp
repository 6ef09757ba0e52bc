#pragma once

#include "network/dns/name_service.hpp"
#include "network/gate/gate.hpp"
#include "network/recorder.hpp"
#include "network/task_set.hpp"

namespace airlock::net {

/// What one guest's connections share. For its data thread only.
struct GatewayContext {
  GatewayContext(const Executor& thread, Dialer& shared, std::shared_ptr<Recorder> record,
                 EgressSockets sockets)
      : executor(thread),
        clock(thread),
        dialer(shared),
        recorder(std::move(record)),
        gate(thread, std::move(sockets)) {}

  void configure(GatewayConfig wanted);

  /// Like NameService::permission(), but it denies what the record has no room to name.
  [[nodiscard]] Permission admission(const EgressRoute& route, const std::string& name) const;
  /// Whether the gateway answers in the place of `remote`, as the guest's DNS server.
  [[nodiscard]] bool is_name_server(const SocketAddress& remote) const;
  [[nodiscard]] bool is_volume(const SocketAddress& remote) const;
  /// Answers a query, and records it.
  Task<std::string> answer(DnsQuery query);

  Executor executor;
  SystemClock clock;
  Dialer& dialer;
  std::shared_ptr<Recorder> recorder;
  Gate gate;
  TaskSet tasks{executor};
  GatewayConfig config;
  EgressRules rules{NetworkPolicy()};
  NameService names{executor, dialer, config, rules};
  Bandwidth upload;
  Bandwidth download;
  std::function<void(int port, TcpSocket guest)> accept_volume;
  /// Bytes of HTTP/2 bodies that wait for their reader.
  std::size_t buffered_bytes = 0;
};

/// The row that the record has for a flow over this route.
NetworkAttempts row_for(Transport transport, const Flow& flow, const EgressRoute& route);

}  // namespace airlock::net
