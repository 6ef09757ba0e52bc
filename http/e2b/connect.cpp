#include "http/e2b/connect.hpp"

#include <fmt/format.h>

#include <boost/endian/conversion.hpp>

#include "base/untrusted_json.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/wire.hpp"
#include "service/sandboxes/guest_requests.hpp"

namespace airlock::http::e2b {
namespace {

constexpr const char* stream_media_type = "application/connect+json";
constexpr std::size_t frame_head_bytes = 5;
constexpr char message_flags = 0;
constexpr char end_flags = 2;
constexpr std::uint64_t keep_alive_seconds_default = 90;

std::string frame(char flags, std::string_view payload) {
  std::array<unsigned char, frame_head_bytes> head{static_cast<unsigned char>(flags)};
  boost::endian::store_big_u32(&head[1], payload.size());
  return std::string(head.begin(), head.end()).append(payload);
}

std::string connect_code_of(const Error& error) {
  for (const auto& [key, value] : error.details) {
    if (key == "connect_code") return value;
  }
  if (names_unknown_user(error)) return "unauthenticated";
  switch (error.code) {
    case Errc::invalid_request: return "invalid_argument";
    case Errc::unauthorized: return "unauthenticated";
    case Errc::forbidden: return "permission_denied";
    case Errc::not_found: return "not_found";
    case Errc::conflict:
    case Errc::idempotency_conflict:
    case Errc::failed_precondition: return "failed_precondition";
    case Errc::rate_limited:
    case Errc::quota_exceeded:
    case Errc::capacity_unavailable: return "resource_exhausted";
    case Errc::not_ready:
    case Errc::service_unavailable:
    case Errc::version_conflict:
    case Errc::link_lost: return "unavailable";
    case Errc::operation_failed:
    case Errc::internal: return "internal";
  }
  std::abort();
}

int unary_status_of(const std::string& code) {
  static const std::map<std::string, int> statuses{
      {"invalid_argument", 400},   {"failed_precondition", 400}, {"unauthenticated", 401},
      {"permission_denied", 403},  {"not_found", 404},           {"already_exists", 409},
      {"resource_exhausted", 429}, {"unimplemented", 501},       {"unavailable", 503},
      {"deadline_exceeded", 504}};
  const auto found = statuses.find(code);
  return found == statuses.end() ? 500 : found->second;
}

Json describe_connect_error(const Error& error) {
  return {{"code", connect_code_of(error)}, {"message", error.message}};
}

std::string end_frame(const std::optional<Error>& error) {
  return frame(end_flags, error ? to_text({{"error", describe_connect_error(*error)}}) : "{}");
}

Failure message_too_large() {
  return ConnectError("resource_exhausted",
                      fmt::format("a message may have at most {} bytes", message_bytes_max));
}

class ServerStream {
 public:
  ServerStream(const EnvdCall& call, std::string keep_alive,
               std::function<Task<void>(SendMessages)> produce)
      : core_(call.core),
        sandbox_(call.sandbox.id),
        deadline_(deadline_of(call.request)),
        keep_alive_(std::move(keep_alive)),
        produce_(std::move(produce)),
        writing_(core_.runtime().io, 1) {
    const auto asked = parse_unsigned(call.request.header("keepalive-ping-interval").value_or(""));
    interval_ = std::chrono::seconds(
        std::clamp<std::uint64_t>(asked.value_or(keep_alive_seconds_default), 1, 3600));
  }

  Task<void> run(BodyWriter write) {
    write_ = std::move(write);
    const SendMessages send = [this](std::vector<std::string> messages) {
      return send_messages(std::move(messages));
    };
    Task<void> work = either(produce_(send), await_halt(), break_silences());
    const std::optional<Error> error = co_await error_from(
        deadline_ ? core_.runtime().clock.within(*deadline_, std::move(work), deadline_exceeded())
                  : std::move(work));
    if (error && !halted_ && !mid_write_) {
      halted_ = !is_running(co_await core_.guests().find(sandbox_));
    }
    if (halted_ || mid_write_) throw Failure(Errc::link_lost, "the stream was cut");
    co_await write_(end_frame(error));
  }

 private:
  Task<void> send_messages(std::vector<std::string> messages) {
    std::string bytes;
    for (const std::string& message : messages) bytes += frame(message_flags, message);
    if (bytes.empty()) co_return;
    const Semaphore::Guard alone = co_await writing_.acquire();
    mid_write_ = true;
    co_await write_(std::move(bytes));
    mid_write_ = false;
    sent_at_ = core_.runtime().clock.now();
  }

  Task<void> await_halt() {
    co_await core_.guests().halt(sandbox_);
    halted_ = true;
  }

  Task<void> break_silences() {
    Clock& clock = core_.runtime().clock;
    for (;;) {
      const Duration silence = sent_at_ ? clock.now() - *sent_at_ : Duration::zero();
      co_await (silence >= interval_ ? send_messages({keep_alive_})
                                     : clock.sleep(std::min(interval_ - silence, interval_)));
    }
  }

  const Core& core_;
  std::string sandbox_;
  std::optional<Duration> deadline_;
  Duration interval_;
  std::string keep_alive_;
  std::function<Task<void>(SendMessages)> produce_;
  BodyWriter write_;
  Semaphore writing_;
  std::optional<Instant> sent_at_;
  bool mid_write_ = false;  ///< If a write is cancelled, no frame can follow it.
  bool halted_ = false;
};

}  // namespace

Task<Json> read_message(const EnvdCall& call) {
  if (names_media_type(call.request, "content-type", stream_media_type)) {
    MessageReader reader(call.request);
    std::optional<Json> message = co_await reader.next();
    if (message && !co_await reader.next()) co_return std::move(*message);
    throw Failure(Errc::invalid_request, "this call takes exactly one message");
  }
  std::string text;
  for (std::string part; !(part = co_await call.request.read_body()).empty();) {
    if (text.append(part).size() > message_bytes_max) throw message_too_large();
    call.request.connection->hold_body(text.size());
  }
  co_return parse_untrusted_json(text, request_values_max);
}

Task<bool> MessageReader::fill(std::size_t bytes) {
  while (unread_.size() < bytes) {
    const std::string part = co_await request_.read_body();
    if (part.empty() && unread_.empty()) co_return false;
    if (part.empty()) throw Failure(Errc::invalid_request, "the body ends inside a message");
    unread_ += part;
    request_.connection->hold_body(unread_.size());
  }
  co_return true;
}

Task<std::optional<Json>> MessageReader::next() {
  if (!co_await fill(frame_head_bytes)) co_return std::nullopt;
  if (unread_[0] != message_flags) {
    throw ConnectError("unimplemented", "compressed messages are not supported by Airlock");
  }
  const std::size_t length =
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&unread_[1]));
  if (length > message_bytes_max) throw message_too_large();
  co_await fill(frame_head_bytes + length);
  Json message = parse_untrusted_json(std::string_view(unread_).substr(frame_head_bytes, length),
                                      request_values_max);
  unread_.erase(0, frame_head_bytes + length);
  co_return std::optional<Json>(std::in_place, std::move(message));
}

std::optional<Duration> deadline_of(const Request& request) {
  const std::optional<std::string_view> text = request.header("connect-timeout-ms");
  if (!text) return std::nullopt;
  const std::optional<std::uint64_t> milliseconds = parse_unsigned(*text);
  if (!milliseconds || text->size() > 10) {
    throw Failure(Errc::invalid_request, "Connect-Timeout-Ms must have 1 to 10 digits");
  }
  return *milliseconds == 0 ? std::nullopt : std::optional(Duration(*milliseconds));
}

Error deadline_exceeded() {
  return ConnectError("deadline_exceeded", "the call's timeout has passed").error();
}

std::string message_frame(std::string_view json) { return frame(message_flags, json); }

Response stream_response(const EnvdCall& call, std::string keep_alive,
                         std::function<Task<void>(SendMessages)> produce) {
  const auto stream =
      std::make_shared<ServerStream>(call, std::move(keep_alive), std::move(produce));
  return {.headers = {{"Content-Type", stream_media_type}},
          .stream = [stream](BodyWriter write) { return stream->run(std::move(write)); },
          // Only after a reset does the Python SDK ask whether the sandbox has gone.
          .resets_if_cut = true};
}

Response single_message_response(const Json& message) {
  return {200,
          {{"Content-Type", stream_media_type}},
          frame(message_flags, to_text(message)) + end_frame(std::nullopt)};
}

Response connect_error_response(const Error& error, EnvdStyle style) {
  if (style == EnvdStyle::streaming) {
    return {200, {{"Content-Type", stream_media_type}}, end_frame(error)};
  }
  return json_response(unary_status_of(connect_code_of(error)), describe_connect_error(error));
}

}  // namespace airlock::http::e2b
