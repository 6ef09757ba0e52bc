#include "network/udp_flows.hpp"

#include <boost/asio/ip/udp.hpp>

namespace airlock::net {
namespace {

// Queries beyond this limit are dropped, and the guest asks again.
constexpr int queries_max = 256;
constexpr std::size_t waiting_bytes_max = 64 * 1024;
constexpr std::chrono::minutes flow_idle_time_max{3};
constexpr int datagrams_per_turn = 64;

// A datagram cannot wait for its turn, so it is dropped once the guest is well over its limit.
bool pays_for(Bandwidth& bandwidth, std::size_t bytes) {
  if (bandwidth.next_turn() > SteadyClock::now() + std::chrono::milliseconds(100)) return false;
  constexpr std::size_t header_bytes = 28;
  bandwidth.charge(header_bytes + bytes);
  return true;
}

}  // namespace

struct UdpFlows::Relay {
  Relay(Flow given, const Executor& executor) : flow(std::move(given)), socket(executor) {}

  Flow flow;
  asio::ip::udp::socket socket;
  EgressRoute route;
  Dialer::Slot slot;
  std::optional<Meter> meter;  ///< Set once the socket is open.
  std::vector<std::string> waiting;
  std::size_t waiting_bytes = 0;
  SteadyClock::time_point last_active = SteadyClock::now();
  TaskSet::Canceller cancel;
};

void UdpFlows::take(const Flow& flow, std::string_view payload) {
  if (context_.is_name_server(flow.remote)) {
    std::optional<DnsQuery> query = parse_dns_query(payload);
    if (!query || queries_ >= queries_max) return;
    ++queries_;
    context_.tasks.start(answer_query(flow, std::move(*query)));
    return;
  }
  if (!relays_.contains(flow)) {
    if (relays_.size() >= flows_max) {
      end(*std::ranges::min_element(relays_, {}, [](const auto& each) {
             return each.second->last_active;
           })->second);
    }
    const auto relay = relays_[flow] = std::make_shared<Relay>(flow, context_.executor);
    relay->cancel = context_.tasks.start(serve(relay));
  }
  Relay& relay = *relays_.at(flow);
  if (relay.meter) return send(relay, payload);
  if (relay.waiting_bytes >= waiting_bytes_max) return;
  relay.waiting_bytes += sizeof(std::string) + relay.waiting.emplace_back(payload).size();
}

Task<void> UdpFlows::answer_query(Flow flow, DnsQuery query) {
  const ScopeExit leave([this] { --queries_; });
  const std::string answer = fit_for_udp(query, co_await context_.answer(query));
  context_.gate.send_to_guest(flow, datagram_packet(flow, answer));
}

void UdpFlows::end(const Relay& relay) {
  const TaskSet::Canceller cancel = relay.cancel;
  const auto found = relays_.find(relay.flow);
  if (found != relays_.end() && found->second.get() == &relay) relays_.erase(found);
  cancel();
}

void UdpFlows::apply_rules() {
  for (const auto& [flow, relay] : std::map(relays_)) {
    if (relay->meter &&
        context_.names.permission(relay->route, relay->route.name) != Permission::open)
      end(*relay);
  }
}

void UdpFlows::refuse(const Flow& flow, Unreachable what) {
  context_.gate.send_to_guest(flow, unreachable_packet(flow, what));
}

// A name's rule opens no UDP, since QUIC would pass the check of the name by. The operator's proxy
// cannot carry UDP, and must not be passed by either.
bool UdpFlows::allows(const EgressRoute& route) const {
  return !context_.dialer.uses_proxy() && !route.addresses.empty() &&
         context_.admission(route, route.name) == Permission::open;
}

Task<void> UdpFlows::serve(std::shared_ptr<Relay> relay) {
  if (co_await error_from(open(*relay))) {
    refuse(relay->flow, Unreachable::host);
  } else if (relay->meter) {
    co_await error_from(pass_answers(*relay));
  }
  end(*relay);
}

Task<void> UdpFlows::open(Relay& relay) {
  relay.route = co_await context_.names.route_to(relay.flow.remote);
  NetworkAttempts row = row_for(Transport::udp, relay.flow, relay.route);
  if (!allows(relay.route)) {
    context_.recorder->add(row);
    co_return refuse(relay.flow, Unreachable::port);
  }
  relay.slot = context_.dialer.take_slot(relays_.size());
  boost::system::error_code error = asio::error::no_descriptors;
  if (relay.slot)
    std::ignore =
        relay.socket.connect({relay.route.addresses.front(), relay.flow.remote.port()}, error);
  if (error) {
    row.allowed = true;
    row.failure = error.message();
    context_.recorder->add(row);
    throw boost::system::system_error(error);
  }
  relay.meter.emplace(*context_.recorder, row).asked_for({});
  for (const std::string& payload : std::exchange(relay.waiting, {})) send(relay, payload);
}

void UdpFlows::send(Relay& relay, std::string_view payload) {
  relay.last_active = SteadyClock::now();
  if (!pays_for(context_.upload, payload.size())) return;
  if (::send(relay.socket.native_handle(), payload.data(), payload.size(), MSG_DONTWAIT) >= 0) {
    relay.meter->sent_bytes += payload.size();
  } else if (errno != EAGAIN) {
    refuse(relay.flow, errno == ECONNREFUSED ? Unreachable::port : Unreachable::host);
  }
}

Task<void> UdpFlows::pass_answers(Relay& relay) {
  const auto readiness = [&]() -> Task<void> {
    co_await relay.socket.async_wait(asio::socket_base::wait_read, asio::use_awaitable);
  };
  while (SteadyClock::now() - relay.last_active < flow_idle_time_max) {
    co_await context_.clock.finishes_within(flow_idle_time_max, readiness());
    thread_local std::string buffer(UINT16_MAX, 0);
    for (int taken = 0; taken < datagrams_per_turn; ++taken) {
      const ssize_t size =
          recv(relay.socket.native_handle(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (size < 0) {
        if (errno != EAGAIN)
          refuse(relay.flow, errno == ECONNREFUSED ? Unreachable::port : Unreachable::host);
        break;
      }
      relay.last_active = SteadyClock::now();
      if (!pays_for(context_.download, size)) continue;
      relay.meter->received_bytes += size;
      context_.gate.send_to_guest(
          relay.flow, datagram_packet(relay.flow, std::string_view(buffer).substr(0, size)));
    }
  }
}

}  // namespace airlock::net
