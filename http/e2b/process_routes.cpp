#include <fmt/format.h>

#include <csignal>

#include "http/e2b/process_stream.hpp"
#include "http/e2b/sandbox_settings.hpp"

namespace airlock::http::e2b {
namespace {

// Linux's limit on one argument, and what fits a request to the guest with room to spare.
constexpr std::size_t argument_bytes_max = (128 * 1024) - 1;
constexpr std::size_t arguments_bytes_max = 512 * 1024;
constexpr std::size_t process_path_bytes_max = 4096;
constexpr std::size_t tag_bytes_max = 256;
constexpr std::size_t input_piece_bytes = 1024 * 1024;
constexpr std::chrono::seconds kill_timeout{5};

// proto3 leaves out what is zero.
TerminalSize read_terminal_size(const Field& pty) {
  const auto side = [](const Field& field, int otherwise) {
    const std::int64_t given = field ? field.integer(0, UINT16_MAX) : 0;
    return given == 0 ? otherwise : static_cast<int>(given);
  };
  return {side(pty["size"]["cols"], 80), side(pty["size"]["rows"], 24)};
}

CommandSpec read_command(const EnvdCall& call, const Field& body) {
  const Field config = body["process"];
  CommandSpec command{.argv = {config["cmd"].text(process_path_bytes_max)},
                      .user = call.user(),
                      .accepts_input = !body["stdin"] || body["stdin"].boolean(),
                      .as_envd = true};
  if (const Field arguments = config["args"]) {
    for (const Json& argument : arguments.array()) {
      command.argv.push_back(arguments.part(argument).text(argument_bytes_max));
    }
    if (to_text(arguments.json()).size() > arguments_bytes_max) {
      arguments.refuse(fmt::format("may have at most {} bytes in all", arguments_bytes_max));
    }
  }
  if (config["cwd"]) command.cwd = config["cwd"].text(process_path_bytes_max);
  if (body["pty"]) command.terminal = read_terminal_size(body["pty"]);
  if (body["tag"]) command.tag = body["tag"].text(tag_bytes_max);
  if (const auto deadline = deadline_of(call.request)) command.timeout_ms = deadline->count();
  return command;
}

/// Finds the selected process. It may have exited, but must be of the guest's current incarnation.
Task<Session> selected_process(const EnvdCall& call, Field selector) {
  std::variant<int, std::string> wanted;
  if (selector["tag"]) {
    wanted = selector["tag"].text(tag_bytes_max);
  } else {
    wanted =
        static_cast<int>(std::min<std::int64_t>(selector["pid"].integer(0, UINT32_MAX), INT_MAX));
  }
  std::optional<Session> found =
      co_await call.core.sessions().find_process(call.sandbox.id, wanted);
  if (found && found->incarnation == call.sandbox.incarnation) co_return std::move(*found);
  throw Failure(Errc::not_found, "there is no process " + to_text(selector.json()));
}

Task<Session> running_process(const EnvdCall& call, Field selector) {
  Session session = co_await selected_process(call, selector);
  if (!session.in_guest()) throw Failure(Errc::not_found, "the process has ended");
  co_return session;
}

Response empty_message() { return json_response(200, Json::object()); }

Task<Response> start_process(const EnvdCall& call, std::shared_ptr<SentOutput> sent) {
  const Json json = co_await read_message(call);
  const Field body(json);
  const CommandSpec command = read_command(call, body);
  const SessionRequests& sessions = call.core.sessions();
  const Session session =
      co_await sessions.create(call.caller, std::nullopt, call.sandbox.id, command,
                               read_environment(body["process"]["envs"], variables_limits),
                               command.terminal ? SessionKind::terminal : SessionKind::process,
                               SessionStart{command.accepts_input || command.terminal});
  try {
    SessionProgress progress =
        co_await sessions.start(call.caller.cause, session.id, session.command.accepts_input);
    co_return process_stream(call, std::move(progress), std::move(sent));
  } catch (const Failure& failure) {
    // To the SDKs, `not_found` would mean that a process or the sandbox has gone.
    if (failure.code() != Errc::not_found && failure.code() != Errc::forbidden) throw;
    throw Failure(Errc::invalid_request, failure.what());
  }
}

Task<Response> connect_to_process(const EnvdCall& call, std::shared_ptr<SentOutput> sent) {
  const Json json = co_await read_message(call);
  const Session session = co_await selected_process(call, Field(json)["process"]);
  co_return process_stream(
      call, co_await call.core.sessions().start(call.caller.cause, session.id, false),
      std::move(sent));
}

Json describe_process(const Session& session) {
  const CommandSpec& command = session.command;
  Json config{{"cmd", command.argv.front()},
              {"args", std::vector(command.argv.begin() + 1, command.argv.end())}};
  if (command.cwd) config["cwd"] = *command.cwd;
  Json described{{"pid", session.pid}, {"config", std::move(config)}};
  if (command.tag) described["tag"] = *command.tag;
  return described;
}

Task<Response> list_processes(const EnvdCall& call) {
  co_await read_message(call);
  Json processes = Json::array();
  for (PageRequest next{.limit = 256};;) {
    const Page<Session> page =
        co_await call.core.sessions().running(call.caller, call.sandbox.id, next);
    for (const Session& session : page.items) processes.push_back(describe_process(session));
    if (!page.next) co_return json_response(200, {{"processes", std::move(processes)}});
    next.after = *page.next;
  }
}

Task<void> feed_process(const EnvdCall& call, const Session& session, Field input) {
  const bool is_terminal = session.command.terminal.has_value();
  if (input[is_terminal ? "stdin" : "pty"]) {
    throw Failure(Errc::invalid_request, is_terminal ? "the process has a PTY; send input to that"
                                                     : "the process has no PTY");
  }
  const Field given = input[is_terminal ? "pty" : "stdin"];
  const std::string bytes = given ? given.base64(message_bytes_max) : "";
  for (std::size_t start = 0; start < bytes.size(); start += input_piece_bytes) {
    co_await call.core.sessions().feed(call.caller.cause, session, std::nullopt,
                                       bytes.substr(start, input_piece_bytes), false);
  }
}

Task<Response> send_input(const EnvdCall& call) {
  const Json json = co_await read_message(call);
  const Field body(json);
  const Session session = co_await running_process(call, body["process"]);
  co_await feed_process(call, session, body["input"]);
  co_return empty_message();
}

Task<Response> stream_input(const EnvdCall& call) {
  // Keys are typed at any pace.
  call.request.allow_stalls();
  MessageReader reader(call.request);
  std::optional<Session> session;
  while (const std::optional<Json> json = co_await reader.next()) {
    const Field message(*json);
    if (message["start"]) session = co_await running_process(call, message["start"]["process"]);
    if (!message["data"]) continue;
    if (!session) throw Failure(Errc::invalid_request, "the first message must name the process");
    co_await feed_process(call, *session, message["data"]["input"]);
  }
  co_return single_message_response(Json::object());
}

Task<Response> close_input(const EnvdCall& call) {
  const Json json = co_await read_message(call);
  const Session session = co_await running_process(call, Field(json)["process"]);
  if (session.command.accepts_input) {
    co_await call.core.sessions().feed(call.caller.cause, session, std::nullopt, "", true);
  }
  co_return empty_message();
}

Task<Response> send_signal(const EnvdCall& call) {
  const Json json = co_await read_message(call);
  const Field signal = Field(json)["signal"];
  const bool kills = signal.json() == SIGKILL ||
                     (signal.json() != SIGTERM &&
                      signal.choice({"SIGNAL_SIGKILL", "SIGNAL_SIGTERM"}) == "SIGNAL_SIGKILL");
  const SessionRequests& sessions = call.core.sessions();
  const Session session = co_await running_process(call, Field(json)["process"]);
  co_await sessions.signal(call.caller, session, {kills ? SIGKILL : SIGTERM});
  if (kills) {
    // So that the next call no longer finds it.
    co_await call.core.runtime().clock.finishes_within(
        kill_timeout, discard(sessions.progress_beyond(session.id, UINT64_MAX)));
  }
  co_return empty_message();
}

Task<Response> update_process(const EnvdCall& call) {
  const Json json = co_await read_message(call);
  const Field body(json);
  const Session session = co_await running_process(call, body["process"]);
  if (body["pty"]) {
    co_await call.core.sessions().resize(call.caller.cause, session,
                                         read_terminal_size(body["pty"]));
  }
  co_return empty_message();
}

}  // namespace

std::vector<EnvdRoute> process_routes() {
  const auto sent = std::make_shared<SentOutput>();
  const std::string service = "/process.Process/";
  return {{"POST", service + "Start", EnvdStyle::streaming,
           [sent](const EnvdCall& call) { return start_process(call, sent); }},
          {"POST", service + "Connect", EnvdStyle::streaming,
           [sent](const EnvdCall& call) { return connect_to_process(call, sent); }},
          {"POST", service + "List", EnvdStyle::unary, list_processes},
          {"POST", service + "SendInput", EnvdStyle::unary, send_input},
          {"POST", service + "StreamInput", EnvdStyle::streaming, stream_input},
          {"POST", service + "CloseStdin", EnvdStyle::unary, close_input},
          {"POST", service + "SendSignal", EnvdStyle::unary, send_signal},
          {"POST", service + "Update", EnvdStyle::unary, update_process}};
}

}  // namespace airlock::http::e2b
