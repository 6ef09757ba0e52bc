#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <boost/asio/read.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>
#include <thread>
#include "tests/support/catch.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include "base/concurrency.hpp"
#include "base/threads.hpp"
#include "guest/protocol/network.hpp"
#include "network/dialer.hpp"
#include "network/gateway.hpp"
#include "tests/support/helpers.hpp"
#include "tests/unit/network/destinations.hpp"
#include "vmm-adapter/jail/gate.hpp"
#include "vmm-adapter/jail/plan.hpp"

namespace airlock::testing {
namespace {

// A real gate and real threads, with no VM: the guests are sockets in a namespace of the test's
// own, and their server is on loopback. It is what ThreadSanitizer sees of the gateway.

using asio::ip::tcp;

constexpr const char* gateway_secret = "real-value-1234";

Process start_guest_network() {
  Process holder =
      Process::start({.program = find_program("sleep").value(),
                      .argv = {"sleep", "600"},
                      .folder = "/",
                      .signal_when_orphaned = SIGKILL,
                      .namespaces = CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)});
  holder.run_inside(CLONE_NEWNET, "make a tap device", [] {
    ifreq tap{.ifr_ifru = {.ifru_flags = IFF_TAP}};
    std::string_view(jail::tap_name).copy(tap.ifr_name, IFNAMSIZ);
    const Descriptor device(open("/dev/net/tun", O_RDWR));
    if (ioctl(device.get(), TUNSETIFF, &tap) != 0 || ioctl(device.get(), TUNSETPERSIST, 1) != 0)
      return false;
    tap.ifr_addr = std::bit_cast<sockaddr>(
        sockaddr_in{.sin_family = AF_INET, .sin_addr = {inet_addr(protocol::gateway_address)}});
    return ioctl(Descriptor(socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFADDR, &tap) == 0;
  });
  redirect_to_gate(holder);
  return holder;
}

Task<tcp::socket> connect_as_guest(const Process& network, tcp::endpoint server) {
  int made = -1;
  network.run_inside(CLONE_NEWNET, "make a socket",
                     [&] { return (made = socket(AF_INET, SOCK_STREAM, 0)) >= 0; });
  tcp::socket guest(co_await asio::this_coro::executor, tcp::v4(), made);
  guest.bind({address(protocol::gateway_address), 0});
  co_await guest.async_connect(server, asio::use_awaitable);
  co_return guest;
}

Task<std::string> read_all(auto& stream) {
  std::string bytes;
  boost::system::error_code ended;
  co_await asio::async_read(stream, asio::dynamic_buffer(bytes),
                            asio::redirect_error(asio::use_awaitable, ended));
  co_return bytes;
}

/// Answers a TLS request with its own head, and echoes anything else.
Task<void> serve_one(tcp::socket socket, const CertificateAuthority& authority) {
  char first = 0;
  co_await socket.async_receive(asio::buffer(&first, 1), tcp::socket::message_peek,
                                asio::use_awaitable);
  if (first != 0x16) {
    const std::string bytes = co_await read_all(socket);
    co_await asio::async_write(socket, asio::buffer(bytes), asio::use_awaitable);
    co_return;
  }
  asio::ssl::context context(asio::ssl::context::tls_server);
  asio::ssl::stream<tcp::socket> stream(std::move(socket), context);
  authority.present(stream.native_handle(), "127.0.0.1");
  co_await stream.async_handshake(stream.server, asio::use_awaitable);
  std::string head;
  co_await asio::async_read_until(stream, asio::dynamic_buffer(head), "\r\n\r\n",
                                  asio::use_awaitable);
  const std::string answer = fmt::format(
      "HTTP/1.0 {} OK\r\n\r\n{}", head.find(gateway_secret) != std::string::npos ? 200 : 401, head);
  co_await asio::async_write(stream, asio::buffer(answer), asio::use_awaitable);
}

Task<void> serve_all(tcp::acceptor& listener, const CertificateAuthority& authority) {
  for (;;)
    spawn(listener.get_executor(),
          discard(error_from(
              serve_one(co_await listener.async_accept(asio::use_awaitable), authority))));
}

Task<std::string> fetch_as_guest(tcp::socket socket, const std::string& trusted) {
  asio::ssl::context context(asio::ssl::context::tls_client);
  context.add_certificate_authority(asio::buffer(trusted));
  context.set_verify_mode(asio::ssl::verify_peer);
  asio::ssl::stream<tcp::socket> stream(std::move(socket), context);
  co_await stream.async_handshake(stream.client, asio::use_awaitable);
  const std::string request =
      "GET /a?b HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: PLACEHOLDER\r\n\r\n";
  co_await asio::async_write(stream, asio::buffer(request), asio::use_awaitable);
  co_return co_await read_all(stream);
}

TEST_CASE("gateways carry bytes on their threads while the control thread reads and changes them") {
  auto made = attempt([] {
    return std::make_shared<std::array<Process, 2>>(
        std::array{start_guest_network(), start_guest_network()});
  });
  if (made.error() != nullptr) {
    WARN("Skipped: " << made.error()->message);
    return;
  }
  const std::array<Process, 2>& networks = *made.value();
  const ScopeExit end_networks([&] {
    for (const Process& network : networks)
      network.signal(SIGKILL), std::ignore = network.wait_briefly();
  });
  const TemporaryFolder folder;
  const CertificateAuthority public_authority("another key");
  replace_file(folder.path / "trusted.pem", public_authority.certificate());
  setenv("SSL_CERT_FILE", (folder.path / "trusted.pem").c_str(),
         1);  // NOLINT(concurrency-mt-unsafe)
  Dialer dialer({.private_ranges = {"127.0.0.1"}}, "key");
  Threads threads;
  const Runtime runtime = threads.runtime();
  tcp::acceptor listener(runtime.io, {address("127.0.0.1"), 0});
  const std::string payload = '\0' + Dice(1).bytes(300'000);
  constexpr int rounds = 12;
  std::uint64_t echoed_bytes = 0;
  std::uint64_t requests = 0;
  const auto report = [&](const NetworkObserved& event) {
    for (const NetworkAttempts& row : event.attempts) echoed_bytes += row.received_bytes;
    for (const InterceptedRequests& row : event.requests)
      requests += row.path == "/a" && row.status == 200 ? row.count : 0;
  };

  const auto use = [&](std::size_t index) -> Task<void> {
    GatewayConfig config{{.allow = destinations({"127.0.0.1"})},
                         {{.host = destinations({"127.0.0.1"})[0],
                           .header = "authorization",
                           .marker = "PLACEHOLDER",
                           .value = gateway_secret,
                           .secrets = {gateway_secret}}}};
    Gateway gateway(runtime, dialer, listen_at_gate(networks.at(index)), config, report);
    co_await for_each_concurrently(rounds, 4, [&](std::size_t round) -> Task<void> {
      tcp::socket guest = co_await connect_as_guest(networks.at(index), listener.local_endpoint());
      co_await asio::async_write(guest, asio::buffer(payload), asio::use_awaitable);
      guest.shutdown(tcp::socket::shutdown_send);
      config.policy.bandwidth_mbit = 1000 + round;
      gateway.configure(config);
      CHECK(gateway.traffic().open_connections > 0);
      gateway.flush();
      const bool is_echoed = co_await read_all(guest) == payload;
      CHECK(is_echoed);
      const std::string answer = co_await fetch_as_guest(
          co_await connect_as_guest(networks.at(index), listener.local_endpoint()),
          dialer.authority().certificate());
      CHECK_THAT(answer, StartsWith("HTTP/1.0 200") &&
                             ContainsSubstring("Authorization: ***************\r\n"));
    });
    // This one is still open when its gateway goes.
    const tcp::socket idle =
        co_await connect_as_guest(networks.at(index), listener.local_endpoint());
    gateway.flush();
  };
  threads.run(either(serve_all(listener, public_authority), for_each_concurrently(2, 2, use)));
  threads.shut_down();
  unsetenv("SSL_CERT_FILE");  // NOLINT(concurrency-mt-unsafe)
  CHECK(requests == 2 * rounds);
  CHECK(echoed_bytes > 2 * rounds * payload.size());
}

}  // namespace

}  // namespace airlock::testing
