#include "http/transport/web_socket.hpp"

#include <boost/asio/dispatch.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>

#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "http/transport/syntax.hpp"

namespace airlock::http {
namespace {

namespace beast = boost::beast;
using asio::ip::tcp;

constexpr std::size_t unsent_bytes_max = 256 * 1024;
constexpr std::size_t handshake_key_characters = 24;

// Pings keep proxies from cutting a quiet connection, and make TCP notice a peer that has vanished.
constexpr std::chrono::seconds ping_interval{15};

}  // namespace

bool asks_for_web_socket(const Request& request) {
  return request.method == "GET" && lists(request, "connection", "upgrade") &&
         lists(request, "upgrade", "websocket") &&
         request.header("sec-websocket-version") == "13" &&
         request.header("sec-websocket-key").value_or("").size() == handshake_key_characters;
}

/// Beast cannot go on after a cancelled operation, so two coroutines that nobody cancels run them.
struct WebSocket::State : std::enable_shared_from_this<State> {
  explicit State(tcp::socket socket)
      : stream(std::move(socket)), clock(stream.get_executor()), changed(stream.get_executor()) {}

  template <class Handshake>
  Task<void> start(Handshake handshake) {
    co_await handshake();
    stream.auto_fragment(false);
    spawn(stream.get_executor(), run(shared_from_this(), read_messages()));
    spawn(stream.get_executor(), run(shared_from_this(), write_messages()));
  }

  static Task<void> run(std::shared_ptr<State> self, Task<void> half) {
    co_await error_from(std::move(half));
    self->cut();
  }

  Task<void> read_messages() {
    while (!over) {
      beast::flat_buffer buffer;
      co_await stream.async_read(buffer, asio::use_awaitable);
      received = {{static_cast<const char*>(buffer.data().data()), buffer.size()},
                  stream.got_binary()};
      changed.notify();
      co_await changed.until([this] { return (!received && !is_paused) || over || close_code; });
    }
  }

  Task<void> write_messages() {
    while (!over && (!unsent.empty() || !close_code)) {
      if (unsent.empty()) {
        co_await idle();
        continue;
      }
      stream.binary(unsent.front().binary);
      co_await stream.async_write(asio::buffer(unsent.front().bytes), asio::use_awaitable);
      unsent_bytes -= unsent.front().bytes.size();
      unsent.pop_front();
      changed.notify();
    }
    if (over) co_return;
    co_await stream.async_close(static_cast<std::uint16_t>(*close_code), asio::use_awaitable);
  }

  Task<void> idle() {
    bool ping_due = false;
    const Alarm alarm = clock.after(ping_interval, [&] {
      ping_due = true;
      changed.notify();
    });
    co_await changed.until([&] { return ping_due || over || close_code || !unsent.empty(); });
    if (ping_due) co_await stream.async_ping({}, asio::use_awaitable);
  }

  Task<std::optional<SocketMessage>> receive() {
    while (!received && !over) co_await changed.wait();
    changed.notify();
    co_return std::exchange(received, std::nullopt);
  }

  Task<void> send(SocketMessage message) {
    while (unsent_bytes >= unsent_bytes_max && !over) co_await changed.wait();
    if (over) throw Failure(Errc::link_lost, "the WebSocket has closed");
    enqueue(std::move(message));
  }

  Task<void> ended() {
    return changed.until([this] { return over; });
  }

  Task<void> close(CloseCode code, std::string last, Duration timeout) {
    if (!last.empty()) enqueue({std::move(last)});
    close_code = code;
    changed.notify();
    co_await clock.finishes_within(timeout, ended());
  }

  void enqueue(SocketMessage message) {
    unsent_bytes += message.bytes.size();
    unsent.push_back(std::move(message));
    changed.notify();
  }

  void cut() {
    over = true;
    boost::system::error_code ignored;
    std::ignore = stream.next_layer().close(ignored);
    changed.notify();
  }

  beast::websocket::stream<tcp::socket, false> stream;
  SystemClock clock;
  Condition changed;
  std::optional<SocketMessage> received;
  std::deque<SocketMessage> unsent;
  std::size_t unsent_bytes = 0;
  std::optional<CloseCode> close_code;
  bool is_paused = false;
  bool over = false;
};

WebSocket::WebSocket(tcp::socket socket, const Executor& thread, std::size_t message_bytes_max)
    : thread_(thread), state_(std::make_shared<State>(moved_to(thread, socket))) {
  state_->stream.read_message_max(message_bytes_max);
}

// NOLINTNEXTLINE(bugprone-exception-escape): posting throws only when memory has run out.
WebSocket::~WebSocket() {
  asio::dispatch(thread_, [state = std::move(state_)] { state->cut(); });
}

Task<void> WebSocket::accept(const Request& request, std::string protocol) {
  beast::http::request<beast::http::empty_body> head(beast::http::verb::get, "/", 11);
  for (const auto& [name, value] : request.headers) head.insert(name, value);
  state_->stream.set_option(beast::websocket::stream_base::decorator(
      [protocol = std::move(protocol)](beast::websocket::response_type& response) {
        response.set(beast::http::field::server, "airlock");
        if (!protocol.empty()) response.set(beast::http::field::sec_websocket_protocol, protocol);
      }));
  co_await run_on(thread_, state_->start([&] {
    return state_->stream.async_accept(head, asio::use_awaitable);
  }));
}

Task<void> WebSocket::connect(std::string host, std::string target) {
  co_await run_on(thread_, state_->start([&] {
    return state_->stream.async_handshake(host, target, asio::use_awaitable);
  }));
}

void WebSocket::pause_after_first_message() { state_->is_paused = true; }

void WebSocket::limit_messages(std::size_t bytes_max) {
  post(thread_, [state = state_, bytes_max] {
    state->stream.read_message_max(bytes_max);
    state->is_paused = false;
    state->changed.notify();
  });
}

Task<std::optional<SocketMessage>> WebSocket::receive() {
  return run_on(thread_, state_->receive());
}

Task<void> WebSocket::send(SocketMessage message) {
  return run_on(thread_, state_->send(std::move(message)));
}

Task<void> WebSocket::ended() { return run_on(thread_, state_->ended()); }

Task<void> WebSocket::close(CloseCode code, std::string last, Duration timeout) {
  return run_on(thread_, state_->close(code, std::move(last), timeout));
}

}  // namespace airlock::http
