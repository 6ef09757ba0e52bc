#include "network/http/http1_proxy.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <boost/beast/http/status.hpp>

#include "network/http/http1_reader.hpp"
#include "network/stream/pump.hpp"

namespace airlock::net {
namespace {

constexpr std::chrono::seconds linger_time{2};

void write_head(Stream& stream, std::string text, const Headers& headers) {
  for (const auto& [name, value] : headers)
    text.append("\r\n").append(name).append(": ").append(value);
  stream.write(text.append("\r\n\r\n"));
}

/// Passes one message's body on, framed as it came.
class BodyRelay {
 public:
  /// `masking` is null if the body can pass as it is. `chunks` is null unless it is chunked.
  BodyRelay(Stream& from, Stream& to, Http1Reader* chunks, std::optional<std::uint64_t> length,
            Exchange* masking)
      : from_(from),
        to_(to),
        chunks_(chunks),
        left_(length.value_or(Pump::until_the_end)),
        masking_(masking) {
    if (chunks_ == nullptr && masking_ == nullptr) pump_.emplace(from, to, left_);
  }

  bool advance() {
    if (pump_) return !pump_->is_done() && pump_->advance();
    if (is_done() || !to_.has_room()) return false;
    const Exchange::Sink send = [this](std::string_view bytes) { write(bytes); };
    const Exchange::Sink take = [&](std::string_view bytes) {
      masking_ != nullptr ? masking_->pass(bytes, send) : write(bytes);
    };
    const std::size_t waiting = from_.input().size();
    is_done_ = chunks_ != nullptr ? chunks_->read_chunks(take) : read_unframed(take);
    if (is_done_) end(send);
    if (is_done_ || from_.input().size() != waiting || from_.fill()) return true;
    return masking_ != nullptr && masking_->pass_overdue(send);
  }

  [[nodiscard]] bool is_done() const {
    return pump_ ? pump_->is_done() : is_done_ || to_.socket().is_broken();
  }

 private:
  bool read_unframed(const Exchange::Sink& take) {
    const std::string_view bytes = from_.input().substr(0, left_);
    if (!bytes.empty()) take(bytes);
    from_.consume(bytes.size());
    if (left_ == Pump::until_the_end) return from_.has_ended();
    left_ -= bytes.size();
    if (left_ > 0 && from_.has_ended()) throw Failure(Errc::link_lost, "the body was cut short");
    return left_ == 0;
  }

  void write(std::string_view bytes) {
    if (bytes.empty()) return;
    if (chunks_ != nullptr) to_.write(fmt::format("{:x}\r\n", bytes.size()));
    to_.write(bytes);
    if (chunks_ != nullptr) to_.write("\r\n");
  }

  void end(const Exchange::Sink& send) {
    if (masking_ != nullptr) masking_->end_body(send);
    if (chunks_ == nullptr) return;
    if (masking_ != nullptr) masking_->mask(chunks_->trailers);
    remove_header(chunks_->trailers, "host");
    write_head(to_, "0", chunks_->trailers);
  }

  Stream& from_;
  Stream& to_;
  Http1Reader* chunks_;
  std::uint64_t left_;
  Exchange* masking_;
  std::optional<Pump> pump_;
  bool is_done_ = false;
};

class Http1Proxy {
 public:
  Http1Proxy(const HttpScope& scope, std::optional<Refusal> refusal)
      : scope_(scope), guest_(scope.guest), server_(scope.server), refusal_(std::move(refusal)) {}

  Task<void> run() {
    co_await scope_.wakeup.run([this] { return advance(); });
    if (refusal_) {
      const std::string text = refusal_->text + '\n';
      write_head(guest_,
                 fmt::format("HTTP/1.1 {} {}", refusal_->status,
                             std::string_view(obsolete_reason(
                                 boost::beast::http::int_to_status(refusal_->status)))),
                 {{"Content-Type", "text/plain"},
                  {"Content-Length", std::to_string(text.size())},
                  {"Connection", "close"}});
      guest_.write(text);
    } else if (is_tunnel_) {
      co_await finish_sending(scope_.wakeup, server_);
    } else {
      server_.finish();
      server_.flush();
    }
    co_await finish_sending(scope_.wakeup, guest_);
    // Closing with bytes unread would reset the connection, and the guest could lose the answer.
    co_await scope_.wakeup.run_within(linger_time, [this] {
      guest_.consume(guest_.input().size());
      return guest_.has_ended() ? Progress::done : progress_if(guest_.fill());
    });
  }

 private:
  Progress advance() {
    bool moved = exchange_ ? advance_exchange() : start_exchange();
    if (is_over_) return Progress::done;
    moved |= server_.flush();
    moved |= guest_.flush();
    if (guest_.socket().is_broken()) throw Failure(Errc::link_lost, "the guest has gone");
    return progress_if(moved);
  }

  bool end_with(std::optional<Refusal> refusal) {
    refusal_ = std::move(refusal);
    return is_over_ = true;
  }

  bool start_exchange() {
    if (!guest_.has_room()) return false;
    if (guest_.input().empty() && !guest_.fill() && !guest_.has_ended())
      return !refusal_ && watch_idle_server();
    if (!request_) request_ = Http1Reader::make(guest_, Http1Reader::Kind::request);
    auto parsed = attempt([&] { return request_->read_head(); });
    if (parsed.error() != nullptr) {
      if (!scope_.site) scope_.require_allowed("");
      return end_with(
          Refusal{400, "Airlock cannot pass this request on, since " + parsed.error()->message});
    }
    if (!parsed.value()) return guest_.has_ended() ? end_with({}) : guest_.fill();
    if (refusal_) return is_over_ = true;
    send_request(request_->head);
    return true;
  }

  // A server ends a connection that has been idle for long, and the guest should know.
  bool watch_idle_server() {
    if (server_.input().empty()) server_.fill();
    return (server_.has_ended() || !server_.input().empty()) && end_with({});
  }

  void send_request(Http1Head& head) {
    RequestHead request{head.method, head.target, {}, std::move(head.headers)};
    // Other protocols, such as HTTP/2 or TLS, could carry requests that nobody would check.
    if (const std::string* upgrade = find_header(request.headers, "upgrade");
        upgrade != nullptr &&
        (boost::icontains(*upgrade, "h2") || boost::icontains(*upgrade, "http/") ||
         boost::icontains(*upgrade, "tls"))) {
      remove_header(request.headers, "upgrade");
    }
    asks_for_upgrade_ = find_header(request.headers, "upgrade") != nullptr;
    if (exchange_.emplace(scope_, request).refusal()) {
      end_with(exchange_->refusal());
      return;
    }
    write_head(server_, fmt::format("{} {} HTTP/1.{}", head.method, head.target, head.version % 10),
               request.headers);
    upload_.emplace(guest_, server_, head.is_chunked ? request_.get() : nullptr, head.length,
                    nullptr);
    // A server that ignores such a body would take it for a request, and the next one for its body.
    const bool has_odd_body =
        (head.is_chunked || head.length > 0) && (head.method == "GET" || head.method == "HEAD");
    is_last_ = !head.keeps_alive || has_odd_body || head.method == "CONNECT";
    upload_->advance();
  }

  bool advance_exchange() {
    bool moved = upload_->advance();
    if (upload_->is_done()) moved |= watch_waiting_guest();
    if (!download_) moved |= read_answer();
    if (!download_ || is_over_) return moved;
    moved |= download_->advance();
    if (!download_->is_done()) return moved;
    if (is_tunnel_) guest_.finish();
    if (!upload_->is_done() && (is_tunnel_ || !is_last_)) return moved;
    is_over_ = is_last_ || server_.socket().is_broken();
    upload_.reset();
    download_.reset();
    exchange_.reset();
    request_.reset();
    answer_.reset();
    return true;
  }

  // The server should know if the guest gives up on an answer.
  bool watch_waiting_guest() {
    const bool moved = guest_.input().empty() && guest_.fill();
    if (guest_.has_ended() && guest_.input().empty()) server_.finish();
    return moved;
  }

  bool read_answer() {
    if (!guest_.has_room()) return false;
    const std::string& method = request_->head.method;
    if (server_.input().empty() && !server_.fill() && !server_.has_ended()) return false;
    if (!answer_) {
      using enum Http1Reader::Kind;
      answer_ = Http1Reader::make(
          server_, method == "HEAD" || method == "CONNECT" ? answer_with_no_body : answer);
    }
    if (!answer_->read_head()) return server_.has_ended() ? end_with({}) : server_.fill();
    Http1Head& head = answer_->head;
    is_tunnel_ = head.status == 101 || (method == "CONNECT" && head.status / 100 == 2);
    if (head.status == 101 && (!asks_for_upgrade_ || !upload_->is_done()))
      throw Failure(Errc::link_lost, "the server switched protocols unasked");
    const bool is_final = head.status >= 200 || is_tunnel_;
    is_final ? exchange_->take_answer(head.status, head.headers) : exchange_->mask(head.headers);
    if (exchange_->refusal()) return end_with(exchange_->refusal());
    exchange_->mask(head.reason);
    write_head(guest_, fmt::format("HTTP/1.{} {} {}", head.version % 10, head.status, head.reason),
               head.headers);
    if (!is_final) {
      answer_.reset();
      return true;
    }
    if (is_tunnel_) {
      head.length.reset();
      upload_.emplace(guest_, server_, nullptr, std::nullopt, nullptr);
    }
    is_last_ = is_last_ || is_tunnel_ || !head.keeps_alive;
    download_.emplace(server_, guest_, head.is_chunked && !is_tunnel_ ? answer_.get() : nullptr,
                      head.length, exchange_->masks_body() ? &*exchange_ : nullptr);
    return true;
  }

  const HttpScope& scope_;
  Stream& guest_;
  Stream& server_;
  std::optional<Refusal> refusal_;
  std::unique_ptr<Http1Reader> request_;
  std::unique_ptr<Http1Reader> answer_;
  std::optional<Exchange> exchange_;
  std::optional<BodyRelay> upload_;
  std::optional<BodyRelay> download_;
  bool asks_for_upgrade_ = false;
  bool is_tunnel_ = false;
  bool is_last_ = false;  ///< No request may follow this one.
  bool is_over_ = false;
};

}  // namespace

Task<void> proxy_http1(const HttpScope& scope) {
  Http1Proxy proxy(scope, std::nullopt);
  co_await proxy.run();
}

Task<void> refuse_http1(const HttpScope& scope, Refusal refusal) {
  Http1Proxy proxy(scope, std::move(refusal));
  co_await proxy.run();
}

}  // namespace airlock::net
