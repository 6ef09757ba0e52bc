#include "http/native/session_socket.hpp"

#include "base/run_on.hpp"
#include "base/untrusted_json.hpp"
#include "http/authentication.hpp"
#include "http/field.hpp"
#include "http/native/command_socket.hpp"
#include "http/native/session_stream.hpp"
#include "http/native/socket_frames.hpp"
#include "http/ports/port_headers.hpp"
#include "http/transport/syntax.hpp"
#include "http/transport/wire.hpp"
#include "service/files/file_requests.hpp"
#include "service/sandboxes/port_requests.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t sockets_per_sandbox_max = 512;
constexpr std::size_t unauthenticated_per_address_max = 64;
constexpr std::size_t first_frame_bytes_max = 4096;
constexpr std::size_t frame_bytes_max = 1536 * 1024;  // A mebibyte of input, in base64.
constexpr std::chrono::seconds first_frame_timeout{5};

// How long a client may take to read what is left. One that was refused has only a line left.
constexpr std::chrono::seconds closing_timeout{60};
constexpr std::chrono::seconds refusal_timeout{2};

std::optional<std::uint64_t> read_output_offset(const Request& request) {
  const auto given = request.query.find("output_offset");
  if (given == request.query.end()) return std::nullopt;
  if (const auto offset = parse_unsigned(given->second)) return offset;
  throw Failure(Errc::invalid_request, "output_offset must be a number of bytes");
}

bool read_half_close(const Request& request) {
  const std::string given = in_lower_case(request.parameter("half_close").value_or("false"));
  if (given == "true" || given == "false") return given == "true";
  throw Failure(Errc::invalid_request, "half_close must be true or false");
}

const char* token_frame_code(Errc code) {
  if (code == Errc::invalid_request) return "invalid_token";
  if (code == Errc::service_unavailable) return "backend_stream_error";
  if (code == Errc::not_found) return "session_not_found";
  return code == Errc::forbidden ? "forbidden" : "unauthenticated";
}

/// One WebSocket, from its token to its close.
class Attachment {
 public:
  explicit Attachment(const Call& call)
      : core_(call.core),
        credentials_(call.credentials),
        sockets_(call.site.sockets),
        request_(call.request),
        cause_(call.caller.cause),
        id_(call.session_id()),
        output_offset_(read_output_offset(call.request)),
        allows_half_close_(read_half_close(call.request)) {}

  /// Checks the token, and starts the command or connects to the port.
  Task<void> admit(std::string token) {
    try {
      cause_.principal =
          bind_to_token(core_, request_, credentials_.require_attachment(token, id_));
      if (socket_) socket_->limit_messages(frame_bytes_max);
      progress_.session = co_await core_.sessions().attach(id_);
    } catch (const Failure& refusal) {
      throw SocketRefusal(token_frame_code(refusal.code()), refusal.error());
    }
    const Session session = progress_.session;
    if (session.target && session.target->port != 0 && session.target->protocol != "tcp") {
      throw SocketRefusal("unsupported_session_kind",
                          {Errc::invalid_request, "this session has a proxy; see its attach.url"});
    }
    place_ = sockets_.admit(session.sandbox, sockets_per_sandbox_max);
    if (!place_) {
      throw SocketRefusal("too_many_attached_streams",
                          {Errc::rate_limited, "the sandbox has too many WebSockets open"});
    }
    request_.charge_to(session.tenant);
    if (session.kind == SessionKind::file_watch) {
      next_changes_ = co_await core_.files().watch(cause_, session);
    } else if (session.target) {
      port_ = co_await core_.ports().find(session.sandbox, session.target->port);
      connection_ = co_await core_.ports().connect(cause_, port_);
    } else {
      progress_ = co_await core_.sessions().start(cause_, id_, session.command.accepts_input);
      const bool first =
          session.phase == SessionPhase::pending || session.phase == SessionPhase::starting;
      if (!output_offset_) output_offset_ = first ? 0 : progress_.output_length;
    }
    admitted_ = true;
  }

  Task<bool> serve(Wire& client) {
    if (!admitted_) {
      place_ = sockets_.admit(request_.client_address, unauthenticated_per_address_max);
    }
    socket_.emplace(std::move(client.socket()), socket_thread(),
                    admitted_ ? frame_bytes_max : first_frame_bytes_max);
    if (!admitted_) socket_->pause_after_first_message();
    co_await socket_->accept(request_, token_among_protocols(credentials_, request_));
    try {
      co_await either(converse(), await_interruption());
    } catch (const std::exception& exception) {
      const Error error = error_of(exception);
      const auto* refusal = dynamic_cast<const SocketRefusal*>(&exception);
      const char* code =
          error.code == Errc::not_ready ? "session_not_ready" : "backend_stream_error";
      ending_ = {CloseCode::refused, error_frame(refusal ? refusal->frame_code() : code, error)};
    }
    connection_.reset();
    next_changes_ = nullptr;
    const Ending ending = ending_.value_or(Ending{});
    co_await socket_->close(ending.code, ending.last_frame,
                            admitted_ ? closing_timeout : refusal_timeout);
    co_return false;
  }

 private:
  struct Ending {
    CloseCode code = CloseCode::normal;
    std::string last_frame;
  };

  /// A socket cannot move once it is open, which may be before its token has come.
  [[nodiscard]] Executor socket_thread() const {
    if (connection_) return connection_->thread();
    return id_.starts_with(id_prefix::port) ? core_.runtime().data_thread() : core_.runtime().io;
  }

  void end_with(const char* reason) {
    if (!ending_) ending_ = {CloseCode::normal, closed_event(reason).data};
  }

  Task<void> await_interruption() {
    const auto await_restart = [this]() -> Task<void> {
      co_await (request_.await_departure ? either(sockets_.closing(), request_.await_departure())
                                         : sockets_.closing());
      ending_ = {CloseCode::restart};
    };
    co_await either(await_restart(), socket_->ended());
  }

  Task<void> converse() {
    if (!admitted_) co_await admit(co_await receive_token());
    co_await socket_->send({attached_event(id_, core_.node_name()).data});
    const auto await_revocation = [this]() -> Task<void> {
      co_await core_.sessions().revocation(id_);
      end_with("revoked");
    };
    co_await either(serve_session(), await_revocation());
  }

  Task<std::string> receive_token() {
    if (!place_) {
      throw SocketRefusal("too_many_unauthenticated_sockets",
                          {Errc::rate_limited, "too many sockets have yet to send their token"});
    }
    std::optional<SocketMessage> message;
    const auto receive = [&]() -> Task<void> { message = co_await socket_->receive(); };
    if (!co_await core_.runtime().clock.finishes_within(first_frame_timeout, receive())) {
      throw SocketRefusal("attach_deadline_exceeded",
                          {Errc::unauthorized, "send an attach frame within 5 s"});
    }
    try {
      const Json json = parse_untrusted_json(message && !message->binary ? message->bytes : "");
      const Field frame(json);
      if (frame["type"].text(SIZE_MAX) == "attach") co_return frame["token"].text(SIZE_MAX);
    } catch (const Failure& refusal) {
      throw SocketRefusal("attach_frame_invalid", refusal.error());
    }
    throw SocketRefusal("attach_required", {Errc::unauthorized, "send an attach frame first"});
  }

  Task<void> serve_session() {
    if (!next_changes_ && !connection_) co_return co_await drive_command();
    co_await (connection_ ? carry_bytes() : either(send_changes(), take_frames()));
    end_with(was_closed_by_client_ ? "client_closed" : "backend_closed");
  }

  Task<void> send_changes() {
    std::uint64_t seq = 0;
    for (std::vector<FileChange> changes; !(changes = co_await next_changes_()).empty();) {
      for (const FileChange& change : changes) {
        co_await socket_->send({change_event(change, seq).data});
      }
    }
  }

  Task<void> drive_command() {
    end_with(co_await drive_command_over(*socket_, core_, cause_, progress_, *output_offset_));
  }

  Task<void> carry_bytes() {
    const auto await_withdrawal = [this]() -> Task<void> {
      co_await core_.ports().withdrawal(port_);
      end_with("revoked");
    };
    co_await either(run_on(socket_->thread(), either(take_frames(), carry_from_guest())),
                    await_withdrawal());
  }

  Task<void> carry_from_guest() {
    for (std::string bytes; !(bytes = co_await connection_->read()).empty();) {
      co_await socket_->send({std::move(bytes), true});
    }
    has_guest_finished_ = true;
    if (!allows_half_close_ || has_client_finished_) co_return;
    co_await socket_->send({frame_text("stdout_closed", Json::object())});
    co_await socket_->ended();
  }

  /// For a session that has no command.
  Task<void> take_frames() {
    has_client_finished_ = !connection_;
    while (std::optional<SocketMessage> message = co_await socket_->receive()) {
      if (message->binary) {
        if (has_client_finished_) {
          throw Failure(Errc::invalid_request, "this socket takes no more bytes");
        }
        co_await connection_->write(std::move(message->bytes));
        continue;
      }
      const Json json = parse_untrusted_json(message->bytes);
      const std::string type =
          Field(json)["type"].choice({"attach", "close", "close_stdin", "heartbeat"});
      was_closed_by_client_ = type == "close";
      if (was_closed_by_client_) co_return;
      const bool finishes = type == "close_stdin" && !has_client_finished_;
      if (finishes) co_await connection_->finish();
      co_await socket_->send(
          {type == "attach" ? already_attached_frame()
                            : frame_text("control_accepted",
                                         {{"seq", Field(json)["seq"].integer(0, INT64_MAX)}})});
      if (finishes) has_client_finished_ = true;
      if (has_client_finished_ && has_guest_finished_) co_return;
    }
  }

  const Core& core_;
  const Credentials& credentials_;
  OpenSockets& sockets_;
  Request request_;
  Cause cause_;
  std::string id_;
  std::optional<std::uint64_t> output_offset_;
  bool allows_half_close_;
  OpenSockets::Place place_;
  SessionProgress progress_;
  OpenPort port_;
  std::unique_ptr<PortConnection> connection_;
  NextChanges next_changes_;
  std::optional<WebSocket> socket_;
  std::optional<Ending> ending_;
  bool admitted_ = false;
  // These belong to the socket's thread while it carries bytes.
  bool has_client_finished_ = false;
  bool has_guest_finished_ = false;
  bool was_closed_by_client_ = false;
};

}  // namespace

Task<Response> attach_socket(const Call& call) {
  if (!asks_for_web_socket(call.request)) {
    throw Failure(Errc::invalid_request, "this route takes a WebSocket handshake, version 13");
  }
  const auto attachment = std::make_shared<Attachment>(call);
  std::string token = bearer_token(call.request);
  if (token.empty()) token = token_among_protocols(call.credentials, call.request);
  if (!token.empty()) {
    try {
      co_await attachment->admit(std::move(token));
    } catch (const Failure& failure) {
      if (failure.code() != Errc::operation_failed) throw;
      co_return upstream_error_response(failure.error());
    }
  }
  co_return Response{.status = 0,
                     .take_over = [attachment](Wire& client) { return attachment->serve(client); }};
}

}  // namespace airlock::http::native
