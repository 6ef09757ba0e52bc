#pragma once

#include "network/gateway_context.hpp"

namespace airlock::net {

class Connection;

/// All of one guest's TCP connections.
class Connections {
 public:
  /// Past this, a half-closed connection makes room. If there is none, the new one is refused.
  static constexpr std::size_t connections_max = 1024;

  explicit Connections(GatewayContext& context) : context_(context) {}

  void take_syn(Syn syn);
  void take_socket(const Flow& flow, TcpSocket socket);
  /// Cuts the connections that may not go on, or all of them.
  void apply_rules(bool cuts_all);

 private:
  struct Entry {
    std::shared_ptr<Connection> connection;
    Dialer::Slot slot;
    TaskSet::Canceller cancel;
  };
  using Entries = std::map<Flow, Entry>;

  Task<void> serve(std::shared_ptr<Connection> connection);
  /// Returns its slot, for another connection.
  Dialer::Slot cut(Entries::iterator entry);
  Dialer::Slot make_room();

  GatewayContext& context_;
  Entries entries_;
};

}  // namespace airlock::net
