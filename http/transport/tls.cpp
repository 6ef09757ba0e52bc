#include "http/transport/tls.hpp"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <atomic>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>

#include "base/run_on.hpp"
#include "base/socket_stream.hpp"

namespace airlock::http {

struct ServerCertificate::Context {
  explicit Context(asio::ssl::context::method method) : ssl(method) {
    SSL_CTX_set_min_proto_version(ssl.native_handle(), TLS1_2_VERSION);
  }

  asio::ssl::context ssl;
};

namespace {

using TlsContext = ServerCertificate::Context;
using PlainSocket = asio::ip::tcp::socket;

std::shared_ptr<TlsContext> load_certificate(const Path& chain, const Path& key) {
  auto context = std::make_shared<TlsContext>(asio::ssl::context::tls_server);
  // Otherwise OpenSSL would ask for it at the terminal.
  context->ssl.set_password_callback([](auto /*size*/, auto /*purpose*/) { return ""; });
  boost::system::error_code error;
  if (context->ssl.use_certificate_chain_file(chain, error)) {
    throw Failure(Errc::invalid_request, fmt::format("cannot read PEM certificates from {}: {}",
                                                     chain.string(), error.message()));
  }
  if (context->ssl.use_private_key_file(key, asio::ssl::context::pem, error) ||
      SSL_CTX_check_private_key(context->ssl.native_handle()) != 1) {
    throw Failure(Errc::invalid_request,
                  fmt::format("cannot read the key of {} from {}; it must be PEM, with no password",
                              chain.string(), key.string()));
  }
  return context;
}

class TlsRelay final : public ByteStream, public std::enable_shared_from_this<TlsRelay> {
 public:
  TlsRelay(const Executor& thread, PlainSocket& outer, std::shared_ptr<TlsContext> context)
      : context_(std::move(context)),
        outer_(moved_to(thread, outer), context_->ssl),
        inner_(thread),
        deadline_(thread) {}

  [[nodiscard]] SSL* session() { return outer_.native_handle(); }

  /// Returns the socket that carries the plain bytes, for the thread `reader`.
  Task<PlainSocket> start(asio::ssl::stream_base::handshake_type side, Executor reader) {
    co_await outer_.async_handshake(side, asio::use_awaitable);
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw_system_failure("make a pair of sockets");
    }
    inner_.assign(asio::ip::tcp::v4(), ends[0]);
    PlainSocket plain(reader, asio::ip::tcp::v4(), ends[1]);
    spawn(outer_.get_executor(), run(shared_from_this()));
    co_return plain;
  }

  void reset_on_close() { resets_ = true; }

  void wind_up(Duration timeout) {
    deadline_.expires_after(timeout);
    deadline_.async_wait([weak = weak_from_this()](boost::system::error_code /*cancelled*/) {
      if (const std::shared_ptr<TlsRelay> relay = weak.lock()) relay->close();
    });
  }

  Task<std::string> read() override {
    std::string bytes(SSL3_RT_MAX_PLAIN_LENGTH, 0);
    boost::system::error_code ended;
    bytes.resize(co_await outer_.async_read_some(asio::buffer(bytes),
                                                 asio::redirect_error(asio::use_awaitable, ended)));
    co_return bytes;
  }

  Task<void> write(std::string bytes) override {
    co_await asio::async_write(outer_, asio::buffer(bytes), asio::use_awaitable);
  }

  Task<void> finish() override {
    if (resets_) {
      outer_.next_layer().set_option(PlainSocket::linger(true, 0));
      close();
    } else {
      send_close_notify();
    }
    co_return;
  }

 private:
  /// A peer may go on sending after it, whereas many take a bare end of TCP for a failure.
  void send_close_notify() {
    // Asio would wait for the peer's close_notify too, unless that seems to have come.
    const int state = SSL_get_shutdown(session());
    SSL_set_shutdown(session(), state | SSL_RECEIVED_SHUTDOWN);
    outer_.async_shutdown([self = shared_from_this()](boost::system::error_code error) {
      std::ignore = self->outer_.next_layer().shutdown(PlainSocket::shutdown_send, error);
    });
    SSL_set_shutdown(session(), state | SSL_SENT_SHUTDOWN);
  }

  Task<void> run(std::shared_ptr<TlsRelay> /*self*/) {
    SocketStream inner(inner_);
    const auto outwards = [&]() -> Task<void> {
      if (co_await error_from(pump(inner, *this))) close();
    };
    // An answer is still wanted after its request was cut short.
    co_await together(discard(error_from(pump(*this, inner))), outwards());
  }

  void close() {
    boost::system::error_code ignored;
    std::ignore = outer_.next_layer().close(ignored);
    std::ignore = inner_.close(ignored);
  }

  std::shared_ptr<TlsContext> context_;
  asio::ssl::stream<PlainSocket> outer_;
  PlainSocket inner_;
  asio::steady_timer deadline_;
  std::atomic<bool> resets_ = false;
};

}  // namespace

ServerCertificate::ServerCertificate(Runtime runtime, Path chain, Path key)
    : runtime_(std::move(runtime)),
      chain_(std::move(chain)),
      key_(std::move(key)),
      stamp_(stamp()),
      context_(load_certificate(chain_, key_)),
      looking_(runtime_.io, 1) {}

std::string ServerCertificate::stamp() const {
  std::string text;
  for (const Path& file : {chain_, key_}) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    text += fmt::format("{} {} {}.{};", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                        status.st_ctim.tv_nsec);
  }
  return text;
}

Task<std::shared_ptr<TlsContext>> ServerCertificate::current() {
  const std::string seen = co_await blocking(runtime_.pool, [this] { return stamp(); });
  const Semaphore::Guard alone = co_await looking_.acquire();
  if (std::exchange(stamp_, seen) == seen) co_return context_;
  try {
    context_ = co_await blocking(runtime_.pool, [this] { return load_certificate(chain_, key_); });
    spdlog::info("the certificate has been read again");
  } catch (const Failure& failure) {
    spdlog::warn("the last certificate stays in use: {}", failure.what());
  }
  co_return context_;
}

Task<DecryptedConnection> ServerCertificate::accept(PlainSocket socket) {
  const Executor thread = runtime_.data_thread();
  std::shared_ptr<TlsContext> context = co_await current();
  const auto relay = std::make_shared<TlsRelay>(thread, socket, std::move(context));
  PlainSocket plain =
      co_await run_on(thread, relay->start(asio::ssl::stream_base::server, runtime_.io));
  const auto reset_on_close = [weak = std::weak_ptr(relay)] {
    if (const std::shared_ptr<TlsRelay> running = weak.lock()) running->reset_on_close();
  };
  const auto wind_up = [thread, weak = std::weak_ptr(relay)](Duration timeout) {
    post(thread, [weak, timeout] {
      if (const std::shared_ptr<TlsRelay> running = weak.lock()) running->wind_up(timeout);
    });
  };
  co_return DecryptedConnection{std::move(plain), reset_on_close, wind_up};
}

Task<PlainSocket> start_client_tls(PlainSocket socket, Executor thread, std::string host,
                                   std::string ca_file) {
  const Executor caller = co_await asio::this_coro::executor;
  const auto context = std::make_shared<TlsContext>(asio::ssl::context::tls_client);
  context->ssl.set_verify_mode(asio::ssl::verify_peer);
  if (ca_file.empty()) {
    context->ssl.set_default_verify_paths();
  } else {
    context->ssl.load_verify_file(ca_file);
  }
  const auto relay = std::make_shared<TlsRelay>(thread, socket, context);
  // As curl does, so that a server's own certificate can be the one that is trusted.
  X509_VERIFY_PARAM* checks = SSL_get0_param(relay->session());
  X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1) {
    SSL_set1_host(relay->session(), host.c_str());
    SSL_set_tlsext_host_name(relay->session(), host.c_str());
  }
  co_return co_await run_on(thread, relay->start(asio::ssl::stream_base::client, caller));
}

}  // namespace airlock::http
