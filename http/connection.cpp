#include "http/connection.hpp"

#include <fmt/core.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "http/growing_body.hpp"
#include "http/target.hpp"
#include "http/wire.hpp"

namespace airlock::http {
namespace {

namespace wire = boost::beast::http;
using boost::system::error_code;
using Socket = asio::ip::tcp::socket;

using Parser = wire::request_parser<GrowingBody>;

constexpr std::chrono::seconds linger_time{2};
constexpr unsigned http_1_1 = 11;

class Connection final : public Wire, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, Service service, Peer peer)
      : socket_(std::move(socket)), service_(service), peer_(std::move(peer)) {}

  Task<void> serve() {
    while (co_await serve_request()) {
    }
    // Closing with input unread would reset the connection, and could destroy the answer.
    shut_down(Socket::shutdown_send);
    const Alarm deadline = service_.clock.after(linger_time, [this] { close(); });
    if (!discarding_) co_await discard_input();
    co_await input_ended_.until([this] { return !discarding_; });
  }

  void close() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  Socket& socket() override { return socket_; }
  [[nodiscard]] const std::string& client_address() const override { return peer_.address; }
  [[nodiscard]] bool takes_chunks() const override { return parser_->get().version() >= http_1_1; }
  [[nodiscard]] bool is_reusable() const override {
    return parser_->get().keep_alive() && parser_->is_done();
  }

  std::string take_unread() override {
    std::string bytes(static_cast<const char*>(buffer_.data().data()), buffer_.size());
    buffer_.clear();
    return bytes;
  }

  Task<void> send_last(Response response) override {
    co_await send(std::move(response), parser_->get(), false);
  }

 private:
  /// Returns whether the connection can take another.
  Task<bool> serve_request() {
    Parser& parser = parser_.emplace();
    parser.header_limit(header_bytes_max);
    parser.body_limit(UINT64_MAX);
    error_code error = co_await read_head();
    if (error && !parser.got_some()) co_return false;

    auto& message = parser.get();
    Request request{.method = std::string(message.method_string()),
                    .target = std::string(message.target())};
    for (const auto& field : message) {
      auto [entry, added] = request.headers.try_emplace(
          boost::to_lower_copy(std::string(field.name_string())), field.value());
      if (!added)
        entry->second.append(entry->first == "cookie" ? "; " : ", ").append(field.value());
    }
    if (peer_.is_encrypted) request.headers["x-forwarded-proto"] = "https";
    const bool has_target = parse_target(message.target(), request);
    plan_ = service_.handler.plan_body(request);
    parser.body_limit(plan_.bytes_max);
    if (!error && parser.content_length().value_or(0) > plan_.bytes_max)
      error = wire::error::body_limit;
    awaits_invitation_ = boost::beast::iequals(message[wire::field::expect], "100-continue");
    while (!error && !plan_.streamed && !parser.is_done()) error = co_await read_more();
    deadline_.reset();
    if (error || (!has_target && !plan_.forwarded)) {
      const auto [status, reason] = refusal_for(error);
      co_await send(service_.handler.refuse(request, status, reason), message, false);
      co_return false;
    }
    buffer_.shrink_to_fit();
    request.body = std::exchange(message.body(), {});
    may_stall_ = false;
    if (plan_.streamed) {
      request.read_body = [this] { return read_body_part(); };
      request.allow_stalls = [this] { may_stall_ = true; };
    }
    Response response = co_await service_.handler.handle(std::move(request));
    idle_time_ = response.idle_time;
    if (response.take_over) co_return co_await response.take_over(*this);
    co_return co_await send(std::move(response), message, is_reusable());
  }

  void start_deadline(Duration at_least = {}) {
    deadline_ = service_.clock.after(std::max(service_.timeout, at_least), [this] {
      late_ = true;
      shut_down(Socket::shutdown_receive);
    });
  }

  Task<error_code> read_head() {
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    start_deadline(buffer_.size() == 0 ? idle_time_ : Duration::zero());
    if (buffer_.size() == 0) {
      co_await socket_.async_wait(Socket::wait_read, token);
      if (late_ || error) co_return asio::error::timed_out;
      start_deadline();
    }
    const std::size_t bytes = co_await wire::async_read_header(socket_, buffer_, *parser_, token);
    // Beast applies its limit to the request line and to the fields apart.
    if (!error && bytes > header_bytes_max) error = wire::error::header_limit;
    co_return late_ ? asio::error::timed_out : error;
  }

  Task<error_code> read_more() {
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    if (std::exchange(awaits_invitation_, false)) {
      constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(socket_, asio::buffer(go_on), token);
    }
    // Beast reads as much at a time as the buffer has room for.
    buffer_.reserve(plan_.streamed ? buffer_.max_size() : header_bytes_max);
    if (!error) co_await wire::async_read_some(socket_, buffer_, *parser_, token);
    co_return late_ ? asio::error::timed_out : error;
  }

  /// A streamed body may take any time, as long as it never stalls.
  Task<std::string> read_body_part() {
    while (!parser_->is_done() && parser_->get().body().empty()) {
      if (!may_stall_) start_deadline();
      const error_code error = co_await read_more();
      deadline_.reset();
      if (error) throw Failure(Errc::invalid_request, refusal_for(error).second);
    }
    co_return std::exchange(parser_->get().body(), {});
  }

  [[nodiscard]] std::pair<int, std::string> refusal_for(error_code error) const {
    if (!error) return {400, "the request's target is not a valid path"};
    if (error == asio::error::timed_out) {
      return {408, fmt::format("the request did not arrive within {} s",
                               service_.timeout.count() / 1000)};
    }
    if (error == wire::error::body_limit) {
      return {413, fmt::format("a body may have at most {} bytes", plan_.bytes_max)};
    }
    if (error == wire::error::header_limit || error == wire::error::buffer_overflow) {
      return {431, fmt::format("headers may have at most {} bytes", header_bytes_max)};
    }
    return {400, "the request is not valid HTTP: " + error.message()};
  }

  Task<bool> send(Response response, const wire::request_header<>& request, bool keep_alive) {
    const bool streams = response.stream && request.method() != wire::verb::head;
    const bool chunked = streams && !response.stream_bytes && request.version() >= http_1_1;
    wire::response<wire::string_body> message(static_cast<wire::status>(response.status),
                                              request.version(), std::move(response.body));
    for (const auto& [name, value] : response.headers) message.insert(name, value);
    message.keep_alive(keep_alive && !response.stream);
    if (!response.stream && response.status != 204) message.content_length(message.body().size());
    if (response.stream_bytes) message.content_length(*response.stream_bytes);
    if (chunked) message.chunked(true);

    wire::response_serializer<wire::string_body> serializer(message);
    Alarm deadline = service_.clock.after(service_.timeout, [this] { close(); });
    if (streams || request.method() == wire::verb::head) {
      co_await wire::async_write_header(socket_, serializer, asio::use_awaitable);
    } else {
      co_await wire::async_write(socket_, serializer, asio::use_awaitable);
    }
    deadline.reset();
    if (streams) co_await send_stream(response, chunked);
    co_return message.keep_alive();
  }

  Task<void> send_stream(const Response& response, bool chunked) {
    const auto write = [this, chunked](std::string bytes) -> Task<void> {
      const std::string before = chunked ? fmt::format("{:x}\r\n", bytes.size()) : "";
      const std::string_view after = chunked ? "\r\n" : "";
      const std::array<asio::const_buffer, 3> parts{asio::buffer(before), asio::buffer(bytes),
                                                    asio::buffer(after)};
      co_await asio::async_write(socket_, parts, asio::use_awaitable);
    };
    if (parser_->is_done()) {
      discarding_ = true;
      spawn(socket_.get_executor(), watch_for_hang_up(shared_from_this()));
    }
    if (const auto error = co_await error_from(interruptible(hung_up_, response.stream(write)))) {
      if (response.resets_if_cut) reset_on_close();
      throw Failure(*error);
    }
    co_await write("");
  }

  Task<void> watch_for_hang_up(std::shared_ptr<Connection> /*self*/) {
    co_await discard_input();
    discarding_ = false;
    input_ended_.notify();
    hung_up_.emit(asio::cancellation_type::terminal);
  }

  Task<void> discard_input() {
    std::array<char, 1024> bytes{};
    for (error_code error; !error;) {
      co_await socket_.async_read_some(asio::buffer(bytes),
                                       asio::redirect_error(asio::use_awaitable, error));
    }
  }

  void reset_on_close() {
    if (peer_.reset_on_close) return peer_.reset_on_close();
    socket_.set_option(Socket::linger(true, 0));
  }

  void shut_down(Socket::shutdown_type direction) {
    error_code ignored;
    std::ignore = socket_.shutdown(direction, ignored);
  }

  Socket socket_;
  Service service_;
  Peer peer_;
  boost::beast::flat_buffer buffer_{4 * header_bytes_max};
  std::optional<Parser> parser_;
  BodyPlan plan_;
  bool awaits_invitation_ = false;
  Alarm deadline_;
  Duration idle_time_{};
  bool may_stall_ = false;
  bool late_ = false;
  asio::cancellation_signal hung_up_;
  Condition input_ended_{socket_.get_executor()};
  bool discarding_ = false;
};

}  // namespace

Task<void> serve_connection(asio::ip::tcp::socket socket, Service service, Peer peer) {
  const auto connection = std::make_shared<Connection>(std::move(socket), service, std::move(peer));
  // A client that goes away is no error of the server's.
  co_await error_from(connection->serve());
  connection->close();
}

}  // namespace airlock::http
