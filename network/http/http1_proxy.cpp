#include "network/http/http1_proxy.hpp"

#include <boost/beast/http/status.hpp>

#include "network/http/http1_reader.hpp"
#include "network/http/server_silence.hpp"
#include "network/stream/pump.hpp"

namespace airlock::net {
namespace {

// These protocols could carry requests that nobody would check.
bool upgrades_to_more_http(const Headers& headers) {
  return mentions(headers, "upgrade", {"h2", "http/", "tls"});
}

void announce_close(Headers& headers) {
  remove_header(headers, "connection");
  headers.emplace_back("Connection", "close");
}

void write_head(Stream& stream, std::string text, const Headers& headers) {
  for (const auto& [name, value] : headers)
    text.append("\r\n").append(name).append(": ").append(value);
  stream.write(text.append("\r\n\r\n"));
}

/// Passes one message's body on, framed as it came.
class BodyRelay {
 public:
  /// `chunks` is null unless it is chunked. `answered` is null unless it is an answer's.
  BodyRelay(Stream& from, Stream& to, Http1Reader* chunks, std::optional<std::uint64_t> length,
            const Exchange* answered)
      : from_(from),
        to_(to),
        chunks_(chunks),
        left_(length.value_or(Pump::until_the_end)),
        answered_(answered),
        mask_(answered != nullptr ? answered->body_mask() : nullptr) {
    if (chunks_ == nullptr && mask_ == nullptr) pump_.emplace(from, to, left_);
  }

  bool advance() {
    if (pump_) return pump_->advance();
    if (is_done() || !to_.has_room()) return false;
    const BodyMask::Sink take = [this](std::string_view bytes) {
      mask_ != nullptr ? mask_->pass(bytes, sink()) : write(bytes);
    };
    const std::size_t waiting = from_.input().size();
    is_done_ = chunks_ != nullptr ? chunks_->read_chunks(take) : read_unframed(take);
    if (is_done_) end();
    return is_done_ || from_.input().size() != waiting || from_.fill();
  }

  [[nodiscard]] bool awaits_silence() const { return mask_ != nullptr && mask_->awaits_silence(); }
  void release() { mask_->release(sink()); }

  [[nodiscard]] bool is_done() const {
    return pump_ ? pump_->is_done() : is_done_ || to_.socket().is_broken();
  }

 private:
  bool read_unframed(const BodyMask::Sink& take) {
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

  BodyMask::Sink sink() {
    return [this](std::string_view bytes) { write(bytes); };
  }

  void end() {
    if (mask_ != nullptr) release();
    if (chunks_ == nullptr) return;
    if (answered_ != nullptr) answered_->mask(chunks_->trailers);
    remove_header(chunks_->trailers, "host");
    write_head(to_, "0", chunks_->trailers);
  }

  Stream& from_;
  Stream& to_;
  Http1Reader* chunks_;
  std::uint64_t left_;
  const Exchange* answered_;
  BodyMask* mask_;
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
    }
    co_await wind_up(scope_.wakeup, guest_, server_);
  }

 private:
  Progress advance() {
    bool moved = exchange_ ? advance_exchange() : start_exchange();
    if (is_over_) return Progress::done;
    if (!guest_.has_room()) silence_.note_stall();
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
    if (upgrades_to_more_http(request.headers)) remove_header(request.headers, "upgrade");
    // A server that ignores such a body would take it for a request, unless it closes first.
    has_odd_body_ =
        (head.is_chunked || head.length > 0) && (head.method == "GET" || head.method == "HEAD");
    if (has_odd_body_) announce_close(request.headers);
    asks_for_upgrade_ = find_header(request.headers, "upgrade") != nullptr;
    if (exchange_.emplace(scope_, request).refusal()) {
      end_with(exchange_->refusal());
      return;
    }
    write_head(server_, fmt::format("{} {} HTTP/1.{}", head.method, head.target, head.version % 10),
               request.headers);
    upload_.emplace(guest_, server_, head.is_chunked ? request_.get() : nullptr, head.length,
                    nullptr);
    is_last_ = !head.keeps_alive || has_odd_body_ || head.method == "CONNECT";
    upload_->advance();
  }

  bool advance_exchange() {
    bool moved = upload_->advance();
    if (upload_->is_done()) moved |= watch_waiting_guest();
    if (!download_) moved |= read_answer();
    if (!download_ || is_over_) return moved;
    moved |= advance_download();
    if (!download_->is_done()) return moved;
    // A server may answer early, and still want the rest of the upload.
    if (is_last_) guest_.finish();
    if (!upload_->is_done()) return moved;
    is_over_ = is_last_ || server_.socket().is_broken();
    upload_.reset();
    download_.reset();
    exchange_.reset();
    request_.reset();
    answer_.reset();
    return true;
  }

  bool advance_download() {
    if (download_->advance()) return silence_.note_bytes(), true;
    if (!download_->awaits_silence() || !guest_.has_room() || !silence_.is_long(scope_.wakeup))
      return false;
    download_->release();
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
    auto parsed = attempt([&] { return answer_->read_head(); });
    if (parsed.error() != nullptr)
      return end_with(Refusal{
          502, "Airlock cannot pass the server's answer on, since " + parsed.error()->message});
    if (!parsed.value()) return server_.has_ended() ? end_with({}) : server_.fill();
    return pass_answer_on(answer_->head);
  }

  bool pass_answer_on(Http1Head& head) {
    is_tunnel_ =
        head.status == 101 || (request_->head.method == "CONNECT" && head.status / 100 == 2);
    if (head.status == 101 &&
        (!asks_for_upgrade_ || upgrades_to_more_http(head.headers) || !upload_->is_done()))
      throw Failure(Errc::link_lost, "the server switched protocols unasked");
    const bool is_final = head.status >= 200 || is_tunnel_;
    if (is_tunnel_) head.length.reset();
    if (is_final && has_odd_body_) announce_close(head.headers);
    is_final
        ? exchange_->take_answer(head.status, head.headers, head.is_chunked || head.length != 0)
        : exchange_->mask(head.headers);
    if (exchange_->refusal()) return end_with(exchange_->refusal());
    exchange_->secrets().mask(head.reason);
    write_head(guest_, fmt::format("HTTP/1.{} {} {}", head.version % 10, head.status, head.reason),
               head.headers);
    if (!is_final) {
      answer_.reset();
      return true;
    }
    if (is_tunnel_) upload_.emplace(guest_, server_, nullptr, std::nullopt, nullptr);
    is_last_ = is_last_ || is_tunnel_ || !head.keeps_alive;
    download_.emplace(server_, guest_, head.is_chunked && !is_tunnel_ ? answer_.get() : nullptr,
                      head.length, &*exchange_);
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
  ServerSilence silence_;
  bool has_odd_body_ = false;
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
