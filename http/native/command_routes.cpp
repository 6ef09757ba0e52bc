#include <fmt/core.h>

#include <boost/algorithm/string/join.hpp>
#include "http/field.hpp"
#include "http/native/representations.hpp"
#include "http/native/session_stream.hpp"
#include "http/native/watch_stream.hpp"
#include "http/transport/event_stream.hpp"

namespace airlock::http::native {
namespace {

constexpr std::size_t argv_words_max = 4096;
constexpr std::size_t argv_bytes_max = 256 * 1024;
constexpr std::size_t path_bytes_max = 4096;
constexpr std::size_t user_bytes_max = 256;
constexpr TerminalSize default_terminal_size{80, 24};

std::vector<std::string> read_argv(const Field& field) {
  if (field.array().empty() || field.array().size() > argv_words_max) {
    field.refuse(fmt::format("must have 1 to {} strings", argv_words_max));
  }
  std::vector<std::string> argv;
  std::size_t bytes = 0;
  for (const Json& word : field.array()) {
    argv.push_back(field.part(word).text(argv_bytes_max));
    bytes += argv.back().size() + 1;
  }
  if (bytes > argv_bytes_max)
    field.refuse(fmt::format("may have at most {} bytes", argv_bytes_max));
  return argv;
}

std::string read_path(const Field& field) {
  std::string path = field.text(path_bytes_max);
  const auto is_control = [](unsigned char character) { return std::iscntrl(character) != 0; };
  const bool has_drive =
      path.size() >= 2 && std::isalpha(static_cast<unsigned char>(path[0])) != 0 && path[1] == ':';
  if (path.empty() || std::ranges::any_of(path, is_control) || has_drive ||
      path.starts_with("//") || path.starts_with("\\\\")) {
    field.refuse("must be a Linux path with no control characters");
  }
  return path;
}

TerminalSize read_terminal_size(const Field& field) {
  // SPACE names the whole field as the one at fault.
  const auto read = [&](const char* side) {
    return static_cast<int>(field.part(field[side].json()).integer(1, UINT16_MAX));
  };
  return {read("cols"), read("rows")};
}

std::string read_shell_name(const Field& field) {
  constexpr std::size_t shell_name_bytes_max = 64;
  std::string name = field.text(shell_name_bytes_max);
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (name.empty() || !std::ranges::all_of(name, is_plain))
    field.refuse("must be a name of letters, digits, '-' and '_'");
  return name;
}

/// As 0.1.0 had it, so that its idempotency keys still match.
Json meaning_of_command(const CommandSpec& spec, const Environment& env) {
  Json meaning{spec, env};
  if (!spec.shell) meaning[0].erase("shell");
  return meaning;
}

CommandSpec read_command_spec(const Field& body, SessionKind kind) {
  CommandSpec command{.argv = {"/bin/sh"}};
  if (body["shell"] && kind == SessionKind::process) {
    command.shell = read_shell_name(body["shell"]);
    // Generated clients know only the array.
    const Json& given = body["command"].json();
    const Json& script = given.is_array() && given.size() == 1 ? given[0] : given;
    if (!script.is_string()) body["command"].refuse("must be a string in a shell");
    command.argv = {body["command"].part(script).text(argv_bytes_max - 1)};
  } else if (kind != SessionKind::terminal ||
             (body["command"] && body["command"].json() != Json::array())) {
    command.argv = read_argv(body["command"]);
  }
  if (kind == SessionKind::terminal) command.terminal = default_terminal_size;
  if (const Field size = body[kind == SessionKind::terminal ? "size" : "pty"]) {
    command.terminal = read_terminal_size(size);
  }
  if (body["cwd"]) command.cwd = read_path(body["cwd"]);
  if (body["user"]) command.user = body["user"].text(user_bytes_max);
  if (command.user == "") body["user"].refuse("may not be empty");
  if (body["timeout"]) command.timeout_ms = body["timeout"].duration().count();
  command.accepts_input = body["stdin"] && body["stdin"].boolean();
  return command;
}

Environment read_command_environment(const Field& field) {
  Environment env = read_environment(field);
  const auto is_word = [](unsigned char character) {
    return std::isalnum(character) != 0 || character == '_';
  };
  for (const auto& [name, value] : env) {
    if (!std::ranges::all_of(name, is_word) ||
        std::isdigit(static_cast<unsigned char>(name[0])) != 0) {
      field.refuse("needs names of letters, digits and '_' that do not start with a digit");
    }
  }
  return env;
}

Task<Response> attach_stream(const Call& call, std::string session, int status, std::string lead) {
  SessionProgress progress = co_await call.core.sessions().start(call.caller.cause, session, false);
  co_return session_response(call, std::move(progress), status, true, std::move(lead));
}

Task<Response> create_command(const Call& call) {
  const std::string sandbox = call.sandbox_id();
  const Json json = call.json_body();
  const Field body(json);
  const CommandSpec spec = read_command_spec(body, SessionKind::process);
  if (spec.terminal && call.accepts_event_stream()) {
    body["pty"].refuse("needs a WebSocket to start it; leave out Accept: text/event-stream");
  }
  const Environment env = read_command_environment(body["env"]);
  if (call.accepts_event_stream()) std::ignore = call.last_event_id();  // A bad one starts nothing.
  const Session session = co_await call.core.sessions().create(
      call.caller, call.idempotency(meaning_of_command(spec, env)), sandbox, spec, env,
      SessionKind::process,
      call.accepts_event_stream() ? std::optional(SessionStart{}) : std::nullopt);

  const JsonObject command = describe_command(call, session);
  if (!call.accepts_event_stream()) co_return json_response(201, command);
  try {
    Response response = co_await attach_stream(
        call, session.id, 201,
        stream_event("command",
                     JsonObject().add("type", "command").add("command", command).text()));
    response.resume = [sandbox, id = session.id, amend = response.resume](Request& request) {
      amend(request);
      request.method = "GET";
      request.path = {"v1", "sandboxes", sandbox, "sessions", id, "output"};
      request.target = '/' + boost::join(request.path, "/");
      request.query.clear();
    };
    co_return response;
  } catch (const Failure&) {
    // The command exists all the same, and attaching to it tells why it did not start.
    co_return json_response(201, command);
  }
}

template <SessionKind Kind>
Task<Response> create_session(const Call& call) {
  const std::string sandbox = call.sandbox_id();
  const bool is_bare = Kind == SessionKind::terminal && call.request.body.empty();
  const Json json = is_bare ? Json::object() : call.json_body();
  const Field body(json);
  const CommandSpec spec = read_command_spec(body, Kind);
  const Environment env = read_command_environment(body["env"]);
  const Session session = co_await call.core.sessions().create(
      call.caller, call.idempotency(meaning_of_command(spec, env)), sandbox, spec, env, Kind);
  co_return json_response(201, describe_session(call, session));
}

Task<Response> get_session_events(const Call& call) {
  std::ignore = call.last_event_id();  // A bad one starts nothing.
  const Session session = co_await call.core.sessions().attach(call.session_id());
  call.request.charge_to(session.tenant);
  if (session.kind == SessionKind::file_watch) co_return co_await watch_response(call, session);
  if (session.kind != SessionKind::process) {
    throw Failure(Errc::invalid_request,
                  "this kind of session has no event stream; see attach.url");
  }
  if (session.command.terminal && session.phase == SessionPhase::pending) {
    throw Failure(Errc::invalid_request, "a command with a pty needs a WebSocket to start it");
  }
  co_return co_await attach_stream(call, session.id, 200, {});
}

}  // namespace

std::vector<Route> command_routes() {
  return {
      {"POST", "/sandboxes/{sandbox_id}/commands", create_command},
      {"POST", "/sandboxes/{sandbox_id}/process-sessions", create_session<SessionKind::process>},
      {"POST", "/sandboxes/{sandbox_id}/terminal-sessions", create_session<SessionKind::terminal>},
      {"GET", "/sessions/{session_id}/events", get_session_events, Access::attachment_token}};
}

}  // namespace airlock::http::native
