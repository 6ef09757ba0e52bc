#include "network/http/http2_proxy.hpp"

#include <charconv>

#include "network/http/http2_session.hpp"
#include "network/http/server_silence.hpp"
#include "network/stream/pump.hpp"

namespace airlock::net {
namespace {

// A guest can reset streams faster than a server that has stalled takes them.
constexpr std::size_t calls_max = 1024;

/// Bytes that count towards the limit for all of a guest's connections, for as long as this lives.
class BufferedBytes {
 public:
  explicit BufferedBytes(std::size_t& total) : total_(total) {}
  BufferedBytes(const BufferedBytes&) = delete;
  BufferedBytes& operator=(const BufferedBytes&) = delete;
  ~BufferedBytes() { total_ -= count_; }

  void add(std::size_t bytes) {
    constexpr std::size_t total_max = 128 * 1024 * 1024;
    count_ += bytes;
    total_ += bytes;
    if (total_ > total_max) throw Failure(Errc::rate_limited, "too many bytes wait");
  }

  /// Returns how many of them it had.
  std::size_t remove(std::size_t bytes) {
    bytes = std::min(bytes, count_);
    count_ -= bytes;
    total_ -= bytes;
    return bytes;
  }

 private:
  std::size_t& total_;
  std::size_t count_ = 0;
};

std::size_t bytes_in(const Headers& headers) {
  std::size_t bytes = 0;
  for (const auto& [name, value] : headers)
    bytes += sizeof(Headers::value_type) + name.size() + value.size();
  return bytes;
}

/// Moves the header out of the list.
std::string take_header(Headers& headers, std::string_view name) {
  const std::string* found = find_header(headers, name);
  std::string value = found != nullptr ? *found : "";
  remove_header(headers, name);
  return value;
}

class Http2Proxy final : Http2Session::Listener {
 public:
  explicit Http2Proxy(const HttpScope& scope) : scope_(scope) {}

  Progress advance() {
    // While the guest does not read, TCP holds the server back, and nothing gathers here.
    bool moved = false;
    if (scope_.guest.has_room()) {
      moved = guest_.receive();
    } else {
      silence_.note_stall();
    }
    if (!is_server_gone_) {
      // The answers that are complete are still for the guest.
      auto outcome = attempt([this] { return advance_server(); });
      if (outcome.error() != nullptr || server_.has_ended()) give_up_on_server();
      moved |= is_server_gone_ || outcome.value();
    }
    moved |= guest_.send();
    if (guest_.backlog() > 4 * calls_max || scope_.guest.socket().is_broken())
      throw Failure(Errc::link_lost, "the guest does not read");
    return guest_.has_ended() ? Progress::done : progress_if(moved);
  }

 private:
  /// One side's stream, and the body that goes to it.
  struct Leg {
    BufferedBytes owed;  ///< The credit that its peer has yet to get back.
    int stream = 0;      ///< 0 once it is closed.
    Http2Session::Body body;
  };

  /// A request and its answer.
  struct Call {
    explicit Call(std::size_t& total)
        : heads(total), guest{BufferedBytes(total)}, server{BufferedBytes(total)} {}

    BufferedBytes
        heads;  ///< A few bytes of HPACK can stand for large ones, which may have to wait.
    Leg guest;
    Leg server;
    std::optional<Exchange> exchange;
    bool is_answered = false;
  };

  [[nodiscard]] bool is_guest(const Http2Session& session) const { return &session == &guest_; }
  std::map<int, std::shared_ptr<Call>>& calls_of(const Http2Session& session) {
    return is_guest(session) ? by_guest_ : by_server_;
  }
  Call* find(const Http2Session& session, int stream) {
    const auto found = calls_of(session).find(stream);
    return found == calls_of(session).end() ? nullptr : found->second.get();
  }

  BodyMask::Sink sink_to_guest(Call& call) {
    return [this, &call](std::string_view bytes) {
      call.guest.body.bytes.append(bytes);
      guest_.resume(call.guest.stream);
    };
  }

  bool advance_server() {
    bool moved = false;
    if (scope_.guest.has_room()) {
      moved = server_.receive();
      if (moved) silence_.note_bytes();
      moved = moved || release_after_silence();
    }
    return server_.send() || moved;
  }

  bool release_after_silence() {
    bool moved = false;
    for (const auto& [stream, call] : by_server_) {
      BodyMask* mask = call->exchange->body_mask();
      if (!is_heard(*call) || mask == nullptr || !mask->awaits_silence()) continue;
      if (!server_.peer_has_credit(stream) || !scope_.server.has_room()) {
        silence_.note_stall();
      } else if (silence_.is_long(scope_.wakeup)) {
        mask->release(sink_to_guest(*call));
        moved = true;
      }
    }
    return moved;
  }

  void give_up_on_server() {
    is_server_gone_ = true;
    while (!by_server_.empty())
      on_closed(server_, by_server_.begin()->first, NGHTTP2_INTERNAL_ERROR);
    guest_.go_away();
  }

  void start_call(int stream, Headers headers, bool has_body) {
    if (by_server_.size() >= calls_max) throw Failure(Errc::rate_limited, "too many streams wait");
    const auto call = by_guest_[stream] = std::make_shared<Call>(scope_.context.buffered_bytes);
    call->guest.stream = stream;
    Headers sent;
    for (const char* name : {":method", ":scheme", ":authority", ":path"})
      sent.emplace_back(name, take_header(headers, name));
    RequestHead request{sent[0].second, sent[3].second, sent[2].second, std::move(headers)};
    if (call->exchange.emplace(scope_, request).refusal()) return refuse(*call);
    std::erase_if(sent, [](const auto& header) { return header.second.empty(); });
    std::ranges::move(request.headers, std::back_inserter(sent));
    const SecretTexts& secrets = call->exchange->secrets();
    call->heads.add(bytes_in(sent) + secrets.count() * secrets.longest());
    const int opened =
        is_server_gone_ ? -1 : server_.request(sent, has_body ? &call->server.body : nullptr);
    if (opened < 0) return guest_.reset(stream, NGHTTP2_REFUSED_STREAM);
    call->server.stream = opened;
    by_server_[opened] = call;
  }

  void refuse(Call& call) {
    const Refusal& refusal = *call.exchange->refusal();
    call.is_answered = call.guest.body.has_ended = true;
    call.guest.body.bytes.append(refusal.text + '\n');
    guest_.answer(call.guest.stream,
                  {{":status", std::to_string(refusal.status)}, {"content-type", "text/plain"}},
                  &call.guest.body);
    if (call.server.stream != 0) server_.reset(call.server.stream, NGHTTP2_CANCEL);
  }

  void take_answer(Call& call, Headers headers, bool has_body) {
    const std::string& text = headers.at(0).second;  // nghttp2 has checked that it is the status.
    int status = 0;
    std::from_chars(text.data(), text.data() + text.size(), status);
    if (status < 200) {
      call.exchange->mask(headers);
      return guest_.inform(call.guest.stream, headers);
    }
    call.exchange->take_answer(status, headers, has_body);
    if (call.exchange->refusal()) return refuse(call);
    call.is_answered = true;
    guest_.answer(call.guest.stream, headers, has_body ? &call.guest.body : nullptr);
  }

  /// Whether what the server sends for the call still goes to the guest.
  static bool is_heard(const Call& call) {
    return call.guest.stream != 0 && !call.guest.body.has_ended;
  }

  void on_headers(Http2Session& from, int stream, Headers headers, bool is_last) override {
    Call* call = find(from, stream);
    if (call != nullptr) call->heads.add(bytes_in(headers));
    if (is_guest(from)) {
      if (call == nullptr) return start_call(stream, std::move(headers), !is_last);
      remove_header(headers, "host");
      call->server.body.trailers = std::move(headers);
    } else if (call != nullptr && is_heard(*call)) {
      if (!call->is_answered) return take_answer(*call, std::move(headers), !is_last);
      call->exchange->mask(headers);
      call->guest.body.trailers = std::move(headers);
    }
  }

  void on_data(Http2Session& from, int stream, std::string_view bytes) override {
    Call* call = find(from, stream);
    if (call == nullptr || !(is_guest(from) ? call->server.stream != 0 : is_heard(*call)))
      return from.give_credit(stream, bytes.size());
    (is_guest(from) ? call->guest : call->server).owed.add(bytes.size());
    if (!is_guest(from)) {
      BodyMask* mask = call->exchange->body_mask();
      return mask != nullptr ? mask->pass(bytes, sink_to_guest(*call))
                             : sink_to_guest(*call)(bytes);
    }
    call->server.body.bytes.append(bytes);
    server_.resume(call->server.stream);
  }

  void on_end(Http2Session& from, int stream) override {
    Call* call = find(from, stream);
    if (call == nullptr) return;
    if (is_guest(from)) {
      call->server.body.has_ended = true;
      if (call->server.stream != 0) server_.resume(call->server.stream);
    } else if (is_heard(*call)) {
      call->guest.body.has_ended = true;
      if (BodyMask* mask = call->exchange->body_mask()) mask->release(sink_to_guest(*call));
      guest_.resume(call->guest.stream);
    }
  }

  /// For a closed stream, only the connection's window opens.
  static void repay(Http2Session& sender, Leg& leg, std::size_t bytes) {
    constexpr int no_such_stream = INT32_MAX;
    sender.give_credit(leg.stream != 0 ? leg.stream : no_such_stream, leg.owed.remove(bytes));
  }

  void on_sent(Http2Session& to, int stream, std::size_t bytes) override {
    Call& call = *find(to, stream);
    is_guest(to) ? repay(server_, call.server, bytes) : repay(guest_, call.guest, bytes);
  }

  void on_closed(Http2Session& from, int stream, std::uint32_t error) override {
    const auto entry = calls_of(from).extract(stream);
    if (!entry) return;
    Call& call = *entry.mapped();
    if (is_guest(from)) {
      call.guest.stream = 0;
      call.guest.body.bytes = {};
      repay(server_, call.server, SIZE_MAX);
      // An upload may still be on its way to a server that has answered early.
      if (call.server.stream != 0 && (error != NGHTTP2_NO_ERROR || !call.server.body.has_ended ||
                                      !call.guest.body.has_ended)) {
        server_.reset(call.server.stream, NGHTTP2_CANCEL);
      }
    } else {
      call.server.stream = 0;
      call.server.body.bytes = {};
      repay(guest_, call.guest, SIZE_MAX);
      if (is_heard(call))
        guest_.reset(call.guest.stream, error != NGHTTP2_NO_ERROR ? error : NGHTTP2_INTERNAL_ERROR);
    }
  }

  void on_goaway(Http2Session& from) override {
    if (!is_guest(from)) guest_.go_away();
  }

  const HttpScope& scope_;
  std::map<int, std::shared_ptr<Call>> by_guest_;
  std::map<int, std::shared_ptr<Call>> by_server_;
  Http2Session guest_{scope_.guest, Http2Session::Role::server, *this};
  Http2Session server_{scope_.server, Http2Session::Role::client, *this};
  ServerSilence silence_;
  bool is_server_gone_ = false;
};

}  // namespace

Task<void> proxy_http2(const HttpScope& scope) {
  Http2Proxy proxy(scope);
  co_await scope.wakeup.run([&] { return proxy.advance(); });
  co_await wind_up(scope.wakeup, scope.guest, scope.server);
}

}  // namespace airlock::net
