#include "cli/client/remote_terminal.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>

#include "base/crypto.hpp"
#include "base/threads.hpp"
#include "base/untrusted_json.hpp"
#include "cli/client/session_dialer.hpp"
#include "cli/client/sleep_notice.hpp"
#include "cli/commands/commands.hpp"
#include "cli/terminal/raw_terminal.hpp"

namespace airlock::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t unconfirmed_bytes_max = 256 * 1024;
constexpr Duration reconnect_delay = 500ms;
constexpr Duration heartbeat_interval = 5s;
constexpr int unanswered_heartbeats_max = 3;
constexpr Duration hang_up_timeout = 2s;
constexpr Duration hang_up_interval = 500ms;

/// Whether the session may well be reached on another try.
bool may_pass(const Error& error) {
  return error.code == Errc::link_lost || error.code == Errc::service_unavailable ||
         error.code == Errc::internal;
}

/// Both directions go by offset, so a new connection carries on with no byte lost or repeated.
class RemoteTerminal {
 public:
  RemoteTerminal(const Runtime& runtime, Endpoint server, std::string session_path)
      : runtime_(runtime),
        server_(std::move(server)),
        session_path_(std::move(session_path)),
        changed_(runtime.io) {}

  Task<void> run() {
    co_await either(stay_attached(), watch_user());
    if (!ended_) co_await runtime_.clock.finishes_within(hang_up_timeout, hang_up());
    socket_.reset();
  }

  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] const std::string& parting_words() const { return parting_words_; }

 private:
  Task<void> watch_user() {
    // A request for a token runs in another thread, which only this can end.
    const auto stop_requests = [this]() -> Task<void> { co_return stop_.raise(); };
    co_await finally(either(read_keys(), watch_window(), watch_interruption()), stop_requests());
  }

  Task<void> read_keys() {
    asio::posix::stream_descriptor keyboard(runtime_.io, dup(STDIN_FILENO));
    EscapeFilter escapes;
    std::string block(16 * 1024, 0);
    while (!escapes.wants_to_leave()) {
      while (unconfirmed_.size() >= unconfirmed_bytes_max) co_await changed_.wait();
      boost::system::error_code hung_up;
      const std::size_t count = co_await keyboard.async_read_some(
          asio::buffer(block), asio::redirect_error(asio::use_awaitable, hung_up));
      if (hung_up) co_return;
      unconfirmed_ += escapes.filter({block.data(), count});
      changed_.notify();
    }
    parting_words_ = "left the shell";
  }

  Task<void> watch_window() {
    asio::signal_set signals(runtime_.io, SIGWINCH, SIGQUIT);
    while (co_await signals.async_wait(asio::use_awaitable) == SIGWINCH) {
      size_is_news_ = true;
      changed_.notify();
    }
    status_ = signal_status_base + SIGQUIT;
  }

  Task<void> watch_interruption() {
    co_await until_raised(runtime_.io, interruption());
    status_ = interrupted_status();
  }

  /// Hangs up, as the end of an ssh connection does, so that no shell is left behind.
  Task<void> hang_up() {
    if (!socket_) co_return;
    // Bash overlooks a signal that comes just as it begins to wait for a key.
    const auto insist = [this]() -> Task<void> {
      for (;;) {
        co_await send({{"type", "signal"}, {"signal", SIGHUP}, {"seq", 0}});
        co_await runtime_.clock.sleep(hang_up_interval);
      }
    };
    const auto await_close = [this]() -> Task<void> {
      while (co_await socket_->receive()) {
      }
    };
    co_await error_from(either(insist(), await_close()));
  }

  Task<void> stay_attached() {
    for (;;) {
      const std::optional<Error> error = co_await error_from(attach_once());
      if (ended_) co_return;
      co_await runtime_.clock.sleep(Duration::zero());  // Throws if that was a cancellation.
      socket_.reset();
      if (error && (!has_attached_ || !may_pass(*error))) throw Failure(*error);
      if (!std::exchange(told_of_outage_, true)) {
        std::ignore = std::fputs("\r\n", stderr);
        complain((error ? error->message : "the connection was lost") +
                 "; reconnecting (Enter ~ . gives up)");
        std::ignore = std::fputs("\r", stderr);
      }
      co_await runtime_.clock.sleep(reconnect_delay);
    }
  }

  Task<void> attach_once() {
    const Json attach =
        co_await call_on_pool(runtime_, server_, stop_, {"POST", session_path_ + ":attach"});
    socket_ = co_await dial_session(runtime_, server_, attach,
                                    fmt::format("?output_offset={}", output_shown_));
    input_sent_ = input_confirmed_;
    size_is_news_ = true;
    unanswered_heartbeats_ = 0;
    attached_ = false;
    co_await either(receive_frames(), send_frames(), send_heartbeats());
  }

  Task<void> send(const Json& frame) { return socket_->send({to_text(frame)}); }

  Task<void> send_frames() {
    for (;;) {
      const std::string_view unsent =
          std::string_view(unconfirmed_).substr(input_sent_ - input_confirmed_);
      if (attached_ && std::exchange(size_is_news_, false)) {
        const TerminalSize size = terminal_size();
        co_await send({{"type", "resize"}, {"cols", size.columns}, {"rows", size.rows}});
      } else if (attached_ && !unsent.empty() && input_sent_ == input_confirmed_) {
        // One frame at a time, so that what is typed meanwhile travels together.
        input_sent_ += unsent.size();
        co_await send({{"type", "input"},
                       {"seq", input_sent_},
                       {"offset", input_confirmed_},
                       {"data_base64", to_base64(unsent)}});
      } else {
        co_await changed_.wait();
      }
    }
  }

  /// Returns if the server has gone silent.
  Task<void> send_heartbeats() {
    while (unanswered_heartbeats_ <= unanswered_heartbeats_max) {
      co_await runtime_.clock.sleep(heartbeat_interval);
      ++unanswered_heartbeats_;
      co_await send({{"type", "heartbeat"}, {"seq", 0}});
    }
  }

  Task<void> receive_frames() {
    Json frame;
    while (!ended_) {
      const std::optional<http::SocketMessage> message = co_await socket_->receive();
      if (!message) break;
      unanswered_heartbeats_ = 0;
      frame = parse_untrusted_json(message->bytes);
      take(frame);
    }
    if (frame.is_null() || frame.at("type") != "error") co_return;
    // A paused or suspended sandbox may be woken, and a deleted one is reported as the shell's
    // exit.
    const bool passes = frame.at("retryable") == true || (attached_ && frame.contains("details"));
    throw Failure(passes ? Errc::link_lost : Errc::operation_failed, frame.at("message"));
  }

  void take(const Json& frame) {
    const std::string type = frame.at("type");
    if (type == "attached") {
      attached_ = has_attached_ = true;
    } else if (type == "stdout") {
      show(from_base64(frame.at("data_base64").get_ref<const std::string&>()).value());
      output_shown_ = frame.at("offset");
      told_of_outage_ = false;
    } else if (type == "input_accepted") {
      unconfirmed_.erase(0, input_sent_ - input_confirmed_);
      input_confirmed_ = input_sent_;
    } else if (type == "process_exited") {
      ended_ = true;
      if (frame.at("status") != "unknown") status_ = frame.at("exit_code");
      if (frame.contains("reason"))
        parting_words_ = "the shell ended: " + frame.value("reason", "");
    } else if (type == "closed") {
      throw Failure(Errc::forbidden, "the session was closed: " + frame.value("reason", ""));
    }
    changed_.notify();
  }

  static void show(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t written = write(STDOUT_FILENO, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR && errno != EAGAIN) {
        throw Failure(Errc::operation_failed, "cannot write to the terminal");
      }
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
      try {
        if (written < 0) interruption().wait(STDOUT_FILENO, POLLOUT);
      } catch (const Stopped&) {
        return;
      }
    }
  }

  Runtime runtime_;
  Endpoint server_;
  std::string session_path_;
  StopSignal stop_;
  Condition changed_;
  std::unique_ptr<http::WebSocket> socket_;

  std::string unconfirmed_;  ///< The input from `input_confirmed_` on.
  std::uint64_t input_confirmed_ = 0;
  std::uint64_t input_sent_ = 0;
  std::uint64_t output_shown_ = 0;
  bool size_is_news_ = false;
  int unanswered_heartbeats_ = 0;
  bool attached_ = false;
  bool has_attached_ = false;
  bool told_of_outage_ = false;

  bool ended_ = false;
  int status_ = run_failed_status;
  std::string parting_words_;
};

}  // namespace

void ask_for_terminal(Json& request, const char* size_field) {
  const TerminalSize size = terminal_size();
  request[size_field] = {{"cols", size.columns}, {"rows", size.rows}};
  const char* kind = std::getenv("TERM");
  if (kind != nullptr && !request["env"].contains("TERM")) request["env"]["TERM"] = kind;
}

int join_terminal(const Endpoint& server, const std::string& sandbox, const std::string& session) {
  Threads threads;
  RemoteTerminal remote(threads.runtime(), server,
                        "/v1/sandboxes/" + sandbox + "/sessions/" + session);
  {
    const RawTerminal raw;
    const SleepNotice notice(server, sandbox, SleepNotice::Screen::raw);
    threads.run(remote.run());
  }
  if (!remote.parting_words().empty()) complain(remote.parting_words());
  return remote.status();
}

}  // namespace airlock::cli
