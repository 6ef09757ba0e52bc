#include "http/native/command_socket.hpp"

#include <deque>

#include "base/untrusted_json.hpp"
#include "http/field.hpp"
#include "http/native/session_stream.hpp"
#include "http/native/socket_frames.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t input_bytes_max = 1024 * 1024;
constexpr std::size_t queued_bytes_max = 1024 * 1024;
constexpr std::size_t queued_frames_max = 1024;
constexpr int signal_max = 64;

/// A frame that must wait for the input before it.
struct QueuedFrame {
  std::string type;
  std::int64_t seq = 0;
  std::optional<std::uint64_t> offset;
  std::string bytes;
};

/// Input has a queue of its own, so that a signal reaches a command that does not read.
class CommandSocket {
 public:
  CommandSocket(WebSocket& socket, const Core& core, Cause cause, Session session)
      : socket_(socket),
        core_(core),
        cause_(std::move(cause)),
        session_(std::move(session)),
        window_(core.sessions(), core.runtime().io, cause_, session_),
        queue_changed_(core.runtime().io) {}

  Task<void> take_frames() {
    while (const std::optional<SocketMessage> message = co_await socket_.receive()) {
      if (message->binary) {
        co_await socket_.send({error_frame("binary_client_frames_not_supported",
                                           {Errc::invalid_request, "send input as JSON text"})});
        continue;
      }
      try {
        const Json json = parse_untrusted_json(message->bytes);
        co_await obey(Field(json));
      } catch (const Failure& failure) {
        if (failure.code() != Errc::invalid_request) throw;
        throw SocketRefusal("invalid_frame", failure.error());
      }
    }
  }

  /// Returns when the client has asked to close.
  Task<void> feed_command() {
    for (;;) {
      while (queue_.empty()) co_await queue_changed_.wait();
      QueuedFrame frame = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= frame.bytes.size();
      queue_changed_.notify();
      if (frame.type == "close") co_return;
      co_await socket_.send({co_await feed(std::move(frame))});
    }
  }

 private:
  Task<void> obey(Field frame) {
    const std::string type = frame["type"].choice(
        {"attach", "input", "close_stdin", "heartbeat", "signal", "resize", "close"});
    if (type == "attach") co_return co_await socket_.send({already_attached_frame()});
    if (type == "resize") co_return co_await resize(frame);
    if (type == "close") co_return co_await enqueue({type});

    const std::int64_t seq = frame["seq"].integer(0, INT64_MAX);
    if (type == "input" || type == "close_stdin") {
      QueuedFrame queued{type, seq};
      if (frame["offset"]) queued.offset = frame["offset"].integer(0, INT64_MAX);
      if (type == "input") queued.bytes = frame["data_base64"].base64(input_bytes_max);
      co_return co_await enqueue(std::move(queued));
    }
    std::optional<Error> error;
    if (type == "signal") {
      const SessionSignaled signal{static_cast<int>(frame["signal"].integer(1, signal_max))};
      error =
          co_await error_from(core_.sessions().signal({session_.tenant, cause_}, session_, signal));
    }
    co_await socket_.send({error ? error_frame("backend_stream_error", *error, seq)
                                 : frame_text("control_accepted", {{"seq", seq}})});
  }

  Task<void> resize(Field frame) {
    const TerminalSize size{static_cast<int>(frame["cols"].integer(0, UINT16_MAX)),
                            static_cast<int>(frame["rows"].integer(0, UINT16_MAX))};
    const char* code = session_.command.terminal ? "backend_stream_error" : "resize_not_supported";
    std::optional<Error> error;
    if (size.columns == 0 || size.rows == 0) {
      code = "invalid_resize";
      error = Error{Errc::invalid_request, "cols and rows must be at least 1"};
    } else {
      error = co_await error_from(window_.resize(size));
    }
    if (error) co_await socket_.send({error_frame(code, *error)});
  }

  Task<void> enqueue(QueuedFrame frame) {
    while (queued_bytes_ >= queued_bytes_max || queue_.size() >= queued_frames_max) {
      co_await queue_changed_.wait();
    }
    queued_bytes_ += frame.bytes.size();
    queue_.push_back(std::move(frame));
    queue_changed_.notify();
  }

  Task<std::string> feed(QueuedFrame frame) {
    const bool closes = frame.type == "close_stdin";
    try {
      const std::uint64_t end = co_await core_.sessions().feed(cause_, session_, frame.offset,
                                                               std::move(frame.bytes), closes);
      co_return frame_text(closes ? "control_accepted" : "input_accepted",
                           {{"seq", frame.seq}, {"offset", end}});
    } catch (const Failure& failure) {
      // Any other failure may pass, and later input would then arrive with this missing.
      if (failure.code() != Errc::conflict || !failure.error().details.empty()) throw;
      co_return error_frame("input_not_supported", failure.error(), frame.seq);
    }
  }

  WebSocket& socket_;
  const Core& core_;
  Cause cause_;
  Session session_;
  TerminalWindow window_;
  std::deque<QueuedFrame> queue_;
  std::size_t queued_bytes_ = 0;
  Condition queue_changed_;
};

}  // namespace

Task<const char*> drive_command_over(WebSocket& socket, const Core& core, Cause cause,
                                     SessionProgress progress, std::uint64_t offset) {
  CommandSocket command(socket, core, std::move(cause), progress.session);
  const char* reason = "client_closed";
  const auto send_events = [&](SessionEvents events) -> Task<void> {
    for (SessionEvent& event : events) co_await socket.send({std::move(event.data)});
  };
  const auto send_output = [&]() -> Task<void> {
    reason = co_await follow_command(core, std::move(progress),
                                     {.offset = offset, .for_socket = true}, send_events);
  };
  co_await either(send_output(), command.take_frames(), command.feed_command());
  co_return reason;
}

}  // namespace airlock::http::native
