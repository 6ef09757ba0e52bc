// From a TLS client to a guest's pipe and back, on real threads.

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "tests/support/catch.hpp"

#include "base/concurrency.hpp"
#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "base/threads.hpp"
#include "http/transport/forwarding.hpp"
#include "http/transport/listener.hpp"
#include "http/transport/web_socket.hpp"
#include "tests/support/echo_agent.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

using asio::ip::tcp;

constexpr const char* upgrade_headers = "\r\nconnection: Upgrade\r\nupgrade: raw\r\n\r\n";

/// Writes a key and its certificate for the name `localhost` into one file.
Path write_test_certificate(const Path& path) {
  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                      EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  X509_NAME* name = X509_get_subject_name(certificate.get());
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>("localhost"), -1, -1, 0);
  X509_set_issuer_name(certificate.get(), name);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  X509_sign(certificate.get(), key.get(), nullptr);
  const std::shared_ptr<BIO> file(BIO_new_file(path.c_str(), "w"), BIO_free);
  PEM_write_bio_X509(file.get(), certificate.get());
  PEM_write_bio_PrivateKey(file.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return path;
}

/// A TLS listener that passes requests to an EchoAgent. The target says how the guest answers.
class ProxyRig final : public http::Handler {
 public:
  ProxyRig() = default;
  ProxyRig(const ProxyRig&) = delete;
  ProxyRig& operator=(const ProxyRig&) = delete;
  ~ProxyRig() override { threads_.shut_down(); }

  void run(const std::function<Task<void>(std::size_t)>& client) {
    const auto serve = [&]() -> Task<void> {
      guest_ = co_await agent.link();
      spawn(runtime.io, listener_.serve({*this, runtime.clock, std::chrono::minutes(1), limits_}));
      co_await for_each_concurrently(clients, 6, client);
    };
    threads_.run(serve());
  }

  Task<tcp::socket> dial() {
    const std::string url = listener_.url();
    const tcp::endpoint address(asio::ip::address_v4::loopback(),
                                std::stoi(url.substr(url.rfind(':') + 1)));
    tcp::socket socket(runtime.io);
    co_await socket.async_connect(address, asio::use_awaitable);
    co_return co_await http::start_client_tls(std::move(socket), runtime.data_thread(), "localhost",
                                              pem_);
  }

  [[nodiscard]] http::BodyPlan plan_body(const http::Request& /*head*/) const override {
    return {.bytes_max = UINT64_MAX, .streamed = true};
  }
  http::Response refuse(const http::Request& /*request*/, int status, std::string body) override {
    return {.status = status, .body = std::move(body)};
  }
  Task<http::Response> handle(http::Request request) override {
    const auto serve = request.target == "/socket" ? &ProxyRig::echo : &ProxyRig::forward;
    co_return http::Response{.take_over = std::bind_front(serve, this, std::move(request))};
  }

  static constexpr std::size_t clients = 18;
  EchoAgent agent;

 private:
  Task<bool> forward(http::Request request, http::Wire& client) {
    Json fields = {{"greeting", std::string("HTTP/1.1 101 Go") + upgrade_headers},
                   {"half_closes", request.target == "/half"}};
    if (request.target == "/short") fields["greeting"] = "HTTP/1.1 204 Done\r\n\r\n";
    const BulkPipe bulk = guest_->open_bulk_pipe(runtime, "pipe", std::move(fields));
    Alarm revocation;
    const auto revise_response = [&](int /*status*/, http::Headers& /*headers*/) {
      if (request.target != "/cut") return;
      revocation = runtime.clock.after(Duration(5), [&client] { client.cut(); });
    };
    const http::Forwarding forwarding{"/", [](http::Headers& headers) { headers.clear(); },
                                      revise_response};
    http::Exchange exchange(request, client, forwarding);
    co_await exchange.run(*bulk.pipe, bulk.thread);
    co_return exchange.leaves_client_reusable();
  }

  Task<bool> echo(http::Request request, http::Wire& client) {
    http::WebSocket socket(std::move(client.socket()), runtime.data_thread(), 1);
    socket.pause_after_first_message();
    co_await socket.accept(request, "");
    co_await socket.receive();
    socket.limit_messages(1'000'000);
    while (auto message = co_await socket.receive()) co_await socket.send(std::move(*message));
    co_return false;
  }

  Threads threads_;

 public:
  const Runtime runtime = threads_.runtime();

 private:
  TemporaryFolder folder_;
  Path pem_ = write_test_certificate(folder_.path / "both.pem");
  http::ServerCertificate certificate_{runtime, pem_, pem_};
  http::Listener listener_{runtime.io, "127.0.0.1:0", &certificate_};
  http::ConnectionLimits limits_{runtime, 1000};
  std::shared_ptr<Guest> guest_;
};

/// Returns what has come, which may be more than the head.
Task<std::string> ask_for_head(ByteStream& server, std::string request) {
  co_await server.write(std::move(request));
  std::string answer;
  while (answer.find("\r\n\r\n") == std::string::npos) {
    const std::string part = co_await server.read();
    REQUIRE(!part.empty());
    answer += part;
  }
  co_return answer;
}

Task<std::string> upgrade_at(ByteStream& server, const std::string& target) {
  return ask_for_head(server, "GET " + target + " HTTP/1.1" + upgrade_headers);
}

TEST_CASE("a connection goes to a data thread and back for each of its requests") {
  ProxyRig rig;
  const std::string bytes = Dice(1).bytes(300'000);
  rig.run([&](std::size_t /*index*/) -> Task<void> {
    tcp::socket socket = co_await rig.dial();
    SocketStream server(socket);
    for (int count = 0; count < 10; ++count) {
      const std::string head = co_await ask_for_head(server, "GET /short HTTP/1.1\r\n\r\n");
      CHECK(head.starts_with("HTTP/1.1 204"));
    }
    co_await upgrade_at(server, "/echo");
    const std::string echoed = co_await converse_over(server, bytes);
    CHECK(echoed.ends_with(bytes));
  });
}

TEST_CASE("what a TLS client sends after the guest's half-close arrives") {
  ProxyRig rig;
  const std::string bytes(300'000, 'x');
  const std::size_t head_bytes = std::strlen("GET / HTTP/1.1") + std::strlen(upgrade_headers);
  const std::size_t expected = ProxyRig::clients * (head_bytes + bytes.size());
  std::size_t finished = 0;
  rig.run([&](std::size_t /*index*/) -> Task<void> {
    tcp::socket socket = co_await rig.dial();
    SocketStream server(socket);
    co_await upgrade_at(server, "/half");
    const std::string more = co_await server.read();
    CHECK(more.empty());
    co_await converse_over(server, bytes);
    if (++finished < ProxyRig::clients) co_return;
    for (int waits = 0; waits < 6000 && rig.agent.counted_bytes < expected; ++waits) {
      co_await rig.runtime.clock.sleep(Duration(10));
    }
  });
  CHECK(rig.agent.counted_bytes == expected);
  CHECK(rig.agent.cancelled_pipes == 0);
}

TEST_CASE("cutting a connection ends it while a data thread has it") {
  ProxyRig rig;
  std::size_t ended = 0;
  rig.run([&](std::size_t /*index*/) -> Task<void> {
    tcp::socket socket = co_await rig.dial();
    SocketStream server(socket);
    co_await server.write(std::string("GET /cut HTTP/1.1") + upgrade_headers);
    // The client sends back all that the guest echoes, so only the cut can end this.
    co_await error_from(pump(server, server));
    ++ended;
  });
  CHECK(ended == ProxyRig::clients);
}

TEST_CASE("a WebSocket on a data thread serves callers on another") {
  ProxyRig rig;
  const std::string bytes = Dice(2).bytes(100'000);
  rig.run([&](std::size_t /*index*/) -> Task<void> {
    http::WebSocket socket(co_await rig.dial(), rig.runtime.data_thread(), bytes.size());
    co_await socket.connect("localhost", "/socket");
    co_await socket.send({"1"});
    for (int count = 0; count < 3; ++count) {
      co_await socket.send({bytes, true});
      const std::optional<http::SocketMessage> echoed = co_await socket.receive();
      CHECK((echoed.value().bytes == bytes));
    }
    co_await socket.close(http::CloseCode::normal, "", std::chrono::minutes(1));
  });
}

}  // namespace
}  // namespace airlock::testing
