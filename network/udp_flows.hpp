#pragma once

#include "network/gateway_context.hpp"

namespace airlock::net {

/// A guest's UDP: it answers look-ups, and gives each other flow a socket on the host.
class UdpFlows {
 public:
  /// Past this, the flow that has been idle for longest makes room.
  static constexpr std::size_t flows_max = 256;

  explicit UdpFlows(GatewayContext& context) : context_(context) {}

  void take(const Flow& flow, std::string_view payload);
  /// Ends the flows that the rules no longer allow.
  void apply_rules();

 private:
  struct Relay;

  Task<void> answer_query(Flow flow, DnsQuery query);
  Task<void> serve(std::shared_ptr<Relay> relay);
  Task<void> open(Relay& relay);
  Task<void> pass_answers(Relay& relay);
  [[nodiscard]] bool allows(const EgressRoute& route) const;
  void send(Relay& relay, std::string_view payload);
  void refuse(const Flow& flow, Unreachable what);

  void end(const Relay& relay);

  GatewayContext& context_;
  std::map<Flow, std::shared_ptr<Relay>> relays_;
  int queries_ = 0;
};

}  // namespace airlock::net
