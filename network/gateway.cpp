#include "network/gateway.hpp"

#include <boost/asio/ip/udp.hpp>
#include <list>

#include "base/socket_stream.hpp"
#include "network/attempt_tally.hpp"
#include "network/name_service.hpp"

namespace airlock {
namespace {

using Tcp = asio::ip::tcp;
using Udp = asio::ip::udp;

// Connections beyond this limit wait to be accepted.
constexpr std::size_t connections_max = 512;
// DNS queries beyond this limit are dropped, and the guest asks again.
constexpr int queries_max = 64;
// The wait after a failed accept, such as when the host is out of descriptors.
constexpr Duration accept_retry_delay{100};

// SO_ORIGINAL_DST, whose header clashes with the C library's.
constexpr int original_destination_option = 80;

Tcp::endpoint original_destination(TcpSocket& socket) {
  Tcp::endpoint destination;
  socklen_t size = sizeof(sockaddr_in);
  if (getsockopt(socket.native_handle(), SOL_IP, original_destination_option, destination.data(),
                 &size) != 0) {
    throw_system_failure("find out where a guest's connection goes");
  }
  return destination;
}

/// Closes with a TCP reset, so that the other side does not take it for a normal end.
void cut(TcpSocket& socket) {
  boost::system::error_code ignored;
  std::ignore = socket.set_option(asio::socket_base::linger(true, 0), ignored);
  std::ignore = socket.close(ignored);
}

Task<void> forward(TcpSocket& from, TcpSocket& to, std::uint64_t& total) {
  to.set_option(Tcp::no_delay(true));
  to.set_option(asio::socket_base::keep_alive(true));
  SocketStream source(from);
  SocketStream sink(to);
  for (std::string bytes; !(bytes = co_await source.read()).empty();) {
    total += bytes.size();
    co_await sink.write(std::move(bytes));
  }
  co_await sink.finish();
}

}  // namespace

class Gateway::State : public std::enable_shared_from_this<State> {
 public:
  State(const Runtime& runtime, Dialer& dialer, EgressSockets sockets, NetworkPolicy policy,
        Reporter report)
      : runtime_(runtime),
        dialer_(dialer),
        rules_(std::move(policy), dialer.ceiling()),
        report_(std::move(report)),
        names_(runtime.io, dialer, rules_),
        listener_(runtime.io, Tcp::v4(), sockets.tcp.release()),
        dns_(runtime.io, Udp::v4(), sockets.dns.release()),
        changed_(runtime.io) {}

  void open() {
    dns_.non_blocking(true);
    launch(accept_connections());
    launch(receive_queries());
  }

  void close() {
    boost::system::error_code ignored;
    std::ignore = listener_.close(ignored);
    std::ignore = dns_.close(ignored);
    report_alarm_.reset();
    for (Connection& connection : connections_) connection.abort();
    changed_.notify();
  }

  void set_policy(NetworkPolicy policy) {
    if (policy == rules_.policy()) return;
    rules_ = EgressRules(std::move(policy), dialer_.ceiling());
    for (Connection& connection : connections_) {
      if (connection.route.allowed && !names_.still_allows(connection.route)) connection.abort();
    }
  }

  void flush() {
    report_alarm_.reset();
    if (!tally_.empty()) report_(tally_.take(runtime_.clock.now()));
  }

  [[nodiscard]] Traffic traffic() const {
    Traffic traffic = traffic_;
    traffic.open_connections = connections_.size();
    return traffic;
  }

 private:
  struct Connection {
    TcpSocket guest;
    TcpSocket remote;
    Semaphore::Guard room;
    EgressRoute route;

    void abort() {
      cut(guest);
      cut(remote);
    }
  };

  /// Runs a task that ends once its sockets close. Its errors affect only the guest, and are
  /// ignored.
  void launch(Task<void> task) {
    const auto run = [](std::shared_ptr<State> /*kept*/, Task<void> work) -> Task<void> {
      co_await error_from(std::move(work));
    };
    spawn(runtime_.io, run(shared_from_this(), std::move(task)));
  }

  void record(NetworkAttempts attempt) {
    if (!listener_.is_open()) return;
    const std::string& host = attempt.name.empty() ? attempt.address : attempt.name;
    if (!attempt.allowed && !host.empty()) {
      ++traffic_.denials;
      traffic_.last_denied_host = host;
    }
    tally_.add(std::move(attempt));
    if (report_alarm_) return;
    report_alarm_ = runtime_.clock.after(tally_.delay(runtime_.clock.now()), [this] { flush(); });
  }

  Task<void> accept_connections() {
    const auto accept_one = [this]() -> Task<void> {
      TcpSocket guest = co_await listener_.async_accept(asio::use_awaitable);
      Semaphore::Guard room = co_await dialer_.room_for_connection();
      if (!listener_.is_open()) co_return;
      launch(serve(connections_.insert(
          connections_.end(), {std::move(guest), TcpSocket(runtime_.io), std::move(room)})));
    };
    while (listener_.is_open()) {
      if (connections_.size() >= connections_max) {
        co_await changed_.wait();
      } else if (co_await error_from(accept_one())) {
        co_await runtime_.clock.sleep(accept_retry_delay);
      }
    }
  }

  Task<void> serve(std::list<Connection>::iterator connection) {
    if (co_await error_from(relay(*connection))) connection->abort();
    connections_.erase(connection);
    changed_.notify();
  }

  Task<void> relay(Connection& connection) {
    const Tcp::endpoint dialled = original_destination(connection.guest);
    const EgressRoute& route = connection.route =
        co_await names_.route_to(dialled.address().to_v4());
    ++traffic_.connections;
    const bool has_stand_in = is_stand_in(dialled.address().to_v4()) && !route.name.empty();
    record({Transport::tcp, route.name, has_stand_in ? "" : dialled.address().to_string(),
            dialled.port(), route.allowed});
    if (!route.allowed) ++traffic_.denied_connections;
    if (!route.allowed || !connection.guest.is_open()) co_return connection.abort();

    connection.remote =
        co_await dialer_.dial(route.addresses, has_stand_in ? route.name : "", dialled.port());
    if (!connection.guest.is_open()) co_return connection.abort();
    co_await both(forward(connection.guest, connection.remote, traffic_.sent_bytes),
                  forward(connection.remote, connection.guest, traffic_.received_bytes));
  }

  Task<void> receive_queries() {
    std::array<char, 512> packet{};
    for (Udp::endpoint asker;;) {
      const std::size_t size =
          co_await dns_.async_receive_from(asio::buffer(packet), asker, asio::use_awaitable);
      std::optional<DnsQuery> query = parse_dns_query({packet.data(), size});
      if (!query || queries_ >= queries_max) continue;
      ++queries_;
      launch(answer(std::move(*query), asker));
    }
  }

  Task<void> answer(DnsQuery query, Udp::endpoint asker) {
    const ScopeExit leave([this] { --queries_; });
    const NameService::Answer found = co_await names_.answer(query);
    // Any other question about an allowed name is answered without asking anyone.
    if (query.wants_address || !found.allowed) {
      record(
          {.transport = Transport::dns, .name = query.name.value_or(""), .allowed = found.allowed});
    }
    dns_.send_to(asio::buffer(found.packet), asker);
  }

  Runtime runtime_;
  Dialer& dialer_;
  EgressRules rules_;
  Reporter report_;
  NameService names_;
  Tcp::acceptor listener_;
  Udp::socket dns_;
  Condition changed_;
  std::list<Connection> connections_;
  int queries_ = 0;
  AttemptTally tally_;
  Alarm report_alarm_;
  Traffic traffic_;
};

Gateway::Gateway(const Runtime& runtime, Dialer& dialer, EgressSockets sockets,
                 GatewayConfig config, Reporter report)
    : state_(std::make_shared<State>(runtime, dialer, std::move(sockets), std::move(config.policy),
                                     std::move(report))) {
  state_->open();
}

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
Gateway::~Gateway() { state_->close(); }

void Gateway::configure(GatewayConfig config) { state_->set_policy(std::move(config.policy)); }

void Gateway::flush() { state_->flush(); }

Traffic Gateway::traffic() const { return state_->traffic(); }

}  // namespace airlock
