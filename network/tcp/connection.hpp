#pragma once

#include "network/http/exchange.hpp"
#include "network/tcp/greeting.hpp"
#include "network/tcp/outbound.hpp"

namespace airlock::net {

/// One TCP connection of a guest, from its SYN to its end.
class Connection {
 public:
  Connection(GatewayContext& context, Syn syn) : context_(context), syn_(std::move(syn)) {}

  Task<void> run();

  [[nodiscard]] const Syn& syn() const { return syn_; }
  void take_repeated_syn();
  void take_socket(TcpSocket socket);

  /// Whether it may go on under the gateway's configuration as it is now.
  [[nodiscard]] bool is_still_allowed() const;
  /// If one side has closed: when a byte last moved.
  [[nodiscard]] std::optional<SteadyClock::time_point> half_closed_since();

 private:
  [[nodiscard]] bool is_matched_by_name_alone() const;
  [[nodiscard]] bool must_intercept() const;
  Task<bool> dial();
  Task<void> accept();
  Task<void> serve_look_ups();
  Task<Greeting> read_greeting(Stream& guest, Stream* server);
  Task<void> serve(Greeting greeting);
  Task<void> intercept(Greeting greeting);
  /// Records the name, and throws unless it is allowed.
  void require_allowed(const std::string& name);

  GatewayContext& context_;
  Syn syn_;
  Wakeup wakeup_{context_.executor};
  std::optional<EgressRoute> route_;  ///< Set once it is allowed.
  std::optional<Meter> meter_;
  Outbound outbound_{context_, wakeup_};
  bool is_admitted_ = false;
  bool is_accepted_ = false;
  std::optional<TcpStream> guest_;

  Protocol protocol_ = Protocol::undecided;
  std::string name_;               ///< The last that was asked for and allowed.
  bool has_passed_bytes_ = false;  ///< Of the guest's, before the protocol was known.
  bool is_inspected_ = false;      ///< Each request is checked.
};

}  // namespace airlock::net
