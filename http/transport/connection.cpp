#include "http/transport/connection.hpp"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "base/run_on.hpp"
#include "base/socket_stream.hpp"
#include "http/transport/deadline_timer.hpp"
#include "http/transport/growing_body.hpp"
#include "http/transport/response_head.hpp"
#include "http/transport/stream_outbox.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/target.hpp"
#include "http/transport/wire.hpp"

namespace airlock::http {
namespace {

namespace wire = boost::beast::http;
using boost::system::error_code;
using Socket = asio::ip::tcp::socket;

using Parser = wire::request_parser<GrowingBody>;

constexpr std::chrono::seconds linger_time{2};
constexpr unsigned http_1_1 = 11;
// Enough for most requests, and little enough for each idle connection to keep.
constexpr std::size_t first_read_bytes = 1536;

class Connection final : public Wire {
 public:
  Connection(Socket socket, Service service, Peer peer)
      : socket_(std::make_shared<Socket>(std::move(socket))),
        service_(service),
        peer_(std::move(peer)) {}

  Task<void> serve() {
    while (co_await serve_request()) {
    }
    tenant_place_.reset();
    bindings.clear();
    // Closing with input unread would reset the connection, and could destroy the answer.
    shut_down(Socket::shutdown_send);
    deadline_.set(linger_time, [this] { close(); });
    co_await discard_input();
  }

  void close() {
    error_code ignored;
    std::ignore = socket_->close(ignored);
  }

  void cut() override {
    is_cut_ = true;
    if (!is_lent_) close();
    take_over_interrupt_.emit(asio::cancellation_type::terminal);
  }

  Task<void> lend_to(Executor thread, Task<void> work) override {
    is_lent_ = true;
    const ScopeExit on_return([this] {
      is_lent_ = false;
      if (is_cut_) close();
    });
    co_await run_on(thread, work_on(thread, std::move(work)));
  }

  Socket& socket() override { return *socket_; }
  [[nodiscard]] bool takes_chunks() const override { return parser_->get().version() >= http_1_1; }
  [[nodiscard]] bool is_reusable() const override {
    return parser_->get().keep_alive() && parser_->is_done();
  }

  std::string take_unread() override {
    std::string bytes(static_cast<const char*>(buffer_.data().data()), buffer_.size());
    buffer_.clear();
    return bytes;
  }

  void hold_body(std::size_t bytes) override {
    if (take_room_for_body(tenant_, bytes)) return;
    throw Failure(Errc::rate_limited, refusal_for(asio::error::no_buffer_space).second,
                  {{"reason", "overloaded"}});
  }

  Task<bool> send_ordinary(Response response) override {
    return send(std::move(response), parser_->get(), is_reusable());
  }

  Task<void> send_last(Response response) override {
    co_await send(std::move(response), parser_->get(), false);
  }

 private:
  Task<void> work_on(Executor thread, Task<void> work) {
    const ScopeExit give_back([this, home = socket_->get_executor()] { move_to(home); });
    move_to(thread);
    co_await std::move(work);
  }

  void move_to(const Executor& thread) {
    socket_ = std::make_shared<Socket>(moved_to(thread, *socket_));
    deadline_ = DeadlineTimer(thread);
  }

  static void copy_headers(const wire::fields& fields, Request& request) {
    for (const auto& field : fields) {
      auto [entry, added] =
          request.headers.try_emplace(in_lower_case(field.name_string()), field.value());
      if (!added)
        entry->second.append(entry->first == "cookie" ? "; " : ", ").append(field.value());
    }
  }

  /// Returns whether the connection can take another.
  Task<bool> serve_request() {
    tenant_place_.reset();
    tenant_.clear();
    bindings.clear();
    covered_bytes_ = ConnectionLimits::small_body_bytes;
    Parser& parser = parser_.emplace();
    parser.header_limit(header_bytes_max);
    parser.body_limit(UINT64_MAX);
    error_code error = co_await read_head();
    if (error && !parser.got_some()) co_return false;

    auto& message = parser.get();
    Request request{.method = std::string(message.method_string()),
                    .target = std::string(message.target()),
                    .connection = this,
                    .client_address = peer_.address};
    copy_headers(message, request);
    if (peer_.is_encrypted) request.headers["x-forwarded-proto"] = "https";
    const bool has_target = parse_target(message.target(), request);
    plan_ = service_.handler.plan_body(request);
    for (auto field = message.begin(); plan_.forwarded && field != message.end(); ++field) {
      request.spellings.try_emplace(in_lower_case(field->name_string()), field->name_string());
    }
    parser.body_limit(plan_.bytes_max);
    if (!error && parser.content_length().value_or(0) > plan_.bytes_max)
      error = wire::error::body_limit;
    awaits_invitation_ = boost::beast::iequals(message[wire::field::expect], "100-continue");
    if (!error && peer_.is_over_limit) error = asio::error::no_descriptors;
    if (!error && !plan_.streamed && !parser.is_done()) error = co_await read_whole_body(request);
    deadline_.clear();
    if (error || (!has_target && !plan_.forwarded)) {
      std::string().swap(message.body());
      body_places_.clear();
      const auto [status, reason] = refusal_for(error);
      co_await send(service_.handler.refuse(request, status, reason), message, false);
      co_return false;
    }
    if (buffer_.capacity() > 2 * first_read_bytes) buffer_.shrink_to_fit();
    request.charge_to = [this](const std::string& tenant) {
      if (!tenant_place_) tenant_place_ = service_.connection_limits.for_request_of(tenant);
      tenant_ = tenant;
    };
    request.body = std::exchange(message.body(), {});
    may_stall_ = false;
    if (plan_.streamed) {
      request.read_body = [this] { return read_body_part(); };
      request.allow_stalls = [this] { may_stall_ = true; };
    }
    Response response = co_await service_.handler.handle(std::move(request));
    body_places_ = decltype(body_places_)();
    idle_time_ = response.idle_time;
    if (is_cut_) co_return false;
    if (!response.take_over) co_return co_await send_ordinary(std::move(response));
    bool takes_another = false;
    const auto take_over = [&]() -> Task<void> {
      takes_another = co_await response.take_over(*this);
    };
    co_await interruptible(take_over_interrupt_, take_over());
    co_return takes_another && !is_cut_;
  }

  void start_deadline(Duration at_least = {}) {
    deadline_.set(std::max(service_.timeout, at_least), [this] {
      late_ = true;
      shut_down(Socket::shutdown_receive);
    });
  }

  /// Most requests arrive whole, and can be parsed without Beast's trips through the event loop.
  std::size_t parse_buffered(error_code& error) {
    const std::size_t bytes = buffer_.size() == 0 ? 0 : parser_->put(buffer_.data(), error);
    buffer_.consume(bytes);
    if (error == wire::error::need_more) error = {};
    return bytes;
  }

  Task<error_code> read_head() {
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    start_deadline(buffer_.size() == 0 ? idle_time_ : Duration::zero());
    if (buffer_.size() == 0) {
      const ConnectionLimits::Place idling =
          peer_.is_over_limit ? ConnectionLimits::Place()
                              : service_.connection_limits.for_idling([this] { close(); });
      buffer_.commit(co_await socket_->async_read_some(buffer_.prepare(first_read_bytes), token));
      if (late_ || error) co_return asio::error::timed_out;
      start_deadline();
    }
    std::size_t bytes = parse_buffered(error);
    if (!error && !parser_->is_header_done()) {
      bytes += co_await wire::async_read_header(*socket_, buffer_, *parser_, token);
    }
    // Beast applies its limit to the request line and to the fields apart.
    if (!error && bytes > header_bytes_max) error = wire::error::header_limit;
    co_return late_ ? asio::error::timed_out : error;
  }

  bool take_room_for_body(const std::string& tenant, std::size_t bytes) {
    if (bytes <= covered_bytes_) return true;
    const std::size_t more = std::max(bytes - covered_bytes_, ConnectionLimits::small_body_bytes);
    if (!body_places_.emplace_back(service_.connection_limits.for_body_part(tenant, more)))
      return false;
    covered_bytes_ += more;
    return true;
  }

  Task<error_code> read_whole_body(const Request& head) {
    error_code error;
    std::optional<std::string> tenant;
    parse_buffered(error);
    // Charge the bytes that have arrived, not the declared length, which costs a client nothing.
    while (!error) {
      if (const std::size_t bytes = parser_->get().body().size(); bytes > covered_bytes_) {
        if (!tenant) tenant = service_.handler.tenant_of(head);
        if (!take_room_for_body(*tenant, bytes)) co_return asio::error::no_buffer_space;
      }
      if (parser_->is_done()) break;
      error = co_await read_more();
    }
    co_return error;
  }

  Task<error_code> read_more() {
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    if (std::exchange(awaits_invitation_, false)) {
      constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
      co_await asio::async_write(*socket_, asio::buffer(go_on), token);
    }
    // Beast reads as much at a time as the buffer has room for.
    buffer_.reserve(plan_.streamed ? buffer_.max_size() : header_bytes_max);
    if (!error) co_await wire::async_read_some(*socket_, buffer_, *parser_, token);
    co_return late_ ? asio::error::timed_out : error;
  }

  /// A streamed body may take any time, as long as it never stalls.
  Task<std::string> read_body_part() {
    if (is_cut_) throw Failure(Errc::unauthorized, "the request's token has ended");
    while (!parser_->is_done() && parser_->get().body().empty()) {
      if (!may_stall_) start_deadline();
      const error_code error = co_await read_more();
      deadline_.clear();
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
    if (error == asio::error::no_descriptors) {
      return {503, "the server has as many connections as it can take; try again"};
    }
    if (error == asio::error::no_buffer_space) {
      return {503, "the server holds as many large requests as it can take; try again"};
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
    const bool has_body = request.method() != wire::verb::head;
    Framing framing{.is_http_1_1 = request.version() >= http_1_1};
    framing.is_chunked =
        response.stream && has_body && !response.stream_bytes && framing.is_http_1_1;
    framing.keeps_alive =
        keep_alive && (!response.stream || framing.is_chunked || response.stream_bytes);
    if (response.stream && has_body) co_return co_await send_stream(response, framing);

    const std::string head = head_of(response, framing);
    const std::array parts{asio::buffer(head),
                           asio::buffer(std::as_const(response.body), has_body ? SIZE_MAX : 0)};
    deadline_.set(service_.timeout, [this] { close(); });
    co_await asio::async_write(*socket_, parts, asio::use_awaitable);
    deadline_.clear();
    co_return framing.keeps_alive;
  }

  Task<bool> send_stream(Response& response, Framing framing) {
    const auto outbox = std::make_shared<StreamOutbox>(socket_);
    outbox->add({head_of(response, framing)});
    response.headers = decltype(response.headers)();
    std::uint64_t written = 0;
    const auto write = [&](const std::string& bytes) {
      written += bytes.size();
      if (!framing.is_chunked) {
        outbox->add({bytes});
      } else if (!bytes.empty()) {
        outbox->add({fmt::format("{:x}\r\n", bytes.size()), bytes, "\r\n"});
      }
      return outbox->await_room();
    };
    const auto produce = [&]() -> Task<void> {
      co_await response.stream(write);
      if (framing.is_chunked) outbox->add({"0\r\n\r\n"});  // It shares the last bytes' packet.
    };
    // While the request's own body is coming, its reader is the one to notice a hang-up.
    const std::optional<Error> error = co_await error_from(
        parser_->is_done() ? either(produce(), watch_for_hang_up()) : produce());
    if (error) {
      deadline_.set(linger_time, [this] { close(); });
      co_await error_from(outbox->await_all_sent());
      if (response.resets_if_cut) reset_on_close();
      throw Failure(*error);
    }
    co_await outbox->await_all_sent();
    co_return framing.keeps_alive && !has_lost_input_ &&
        written == response.stream_bytes.value_or(written);
  }

  /// Throws once the client has gone.
  Task<void> watch_for_hang_up() {
    // A client that has all of a body of known length may send its next request before this ends.
    while (buffer_.size() < header_bytes_max) {
      error_code error;
      buffer_.commit(co_await socket_->async_read_some(
          buffer_.prepare(first_read_bytes), asio::redirect_error(asio::use_awaitable, error)));
      if (error == asio::error::operation_aborted && socket_->is_open())
        co_return;  // The stream has ended.
      if (error) throw boost::system::system_error(error);
    }
    has_lost_input_ = true;
    co_await discard_input();
    throw Failure(Errc::link_lost, "the client has gone");
  }

  Task<void> discard_input() {
    std::string bytes(header_bytes_max / 4, 0);
    for (error_code error; !error;) {
      co_await socket_->async_read_some(asio::buffer(bytes),
                                        asio::redirect_error(asio::use_awaitable, error));
    }
  }

  void reset_on_close() {
    if (peer_.reset_on_close) return peer_.reset_on_close();
    socket_->set_option(Socket::linger(true, 0));
  }

  void shut_down(Socket::shutdown_type direction) {
    error_code ignored;
    std::ignore = socket_->shutdown(direction, ignored);
  }

  /// A new one for each thread, since an outbox may still hold the last.
  std::shared_ptr<Socket> socket_;
  Service service_;
  Peer peer_;
  boost::beast::flat_buffer buffer_{4 * header_bytes_max};
  std::optional<Parser> parser_;
  BodyPlan plan_;
  bool awaits_invitation_ = false;
  DeadlineTimer deadline_{socket_->get_executor()};
  /// This and the next members belong to the current request.
  ConnectionLimits::Place tenant_place_;
  std::string tenant_;
  std::vector<ConnectionLimits::Place> body_places_;
  std::size_t covered_bytes_ = 0;
  Duration idle_time_{};
  bool may_stall_ = false;
  asio::cancellation_signal take_over_interrupt_;
  std::atomic<bool> is_cut_ = false;
  bool is_lent_ = false;
  bool late_ = false;
  bool has_lost_input_ = false;
};

}  // namespace

Task<void> serve_connection(asio::ip::tcp::socket socket, Service service, Peer peer) {
  Connection connection(std::move(socket), service, std::move(peer));
  // A client that goes away is no error of the server's.
  co_await error_from(connection.serve());
  connection.close();
}

}  // namespace airlock::http
