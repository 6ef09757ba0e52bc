#pragma once

#include "events/event.hpp"
#include "events/output.hpp"

namespace airlock {

BOOST_DEFINE_ENUM_CLASS(SessionPhase, absent, pending, starting, running, exited, failed)
BOOST_DEFINE_ENUM_CLASS(ExitStatus, exited, signaled, timed_out, unknown)

BOOST_DEFINE_ENUM_CLASS(SessionKind, process, terminal, file_watch, port, protocol)

/// A command that nobody has attached to within this time can no longer be started.
inline constexpr std::chrono::hours session_start_window{24};

struct TerminalSize {
  int columns = 0;
  int rows = 0;
  bool operator==(const TerminalSize&) const = default;
};
BOOST_DESCRIBE_STRUCT(TerminalSize, (), (columns, rows))

/// What a session that runs no command leads to: a port, or a path to watch.
struct SessionTarget {
  int port = 0;
  std::string protocol;
  std::string path;
  bool recursive = false;
  std::optional<std::string> user;
};
BOOST_DESCRIBE_STRUCT(SessionTarget, (), (port, protocol, path, recursive, user))

struct CommandSpec {
  std::vector<std::string> argv;
  std::optional<std::string> cwd;
  std::optional<std::string> user;
  std::vector<std::string> env_names;  ///< The values are in the secret store.
  std::optional<std::int64_t> timeout_ms;
  bool accepts_input = false;
  std::optional<TerminalSize> terminal;
  bool as_envd = false;  ///< It runs as under E2B's agent: see protocol::Run.
  std::optional<std::string> tag;
  /// Passwords in `argv` are masked. The secret store has it as it was given, until it starts.
  bool is_masked = false;
  std::optional<std::string> shell;  ///< The kept shell in which `argv`, a single script, runs.

  [[nodiscard]] bool has_secrets() const { return is_masked || !env_names.empty(); }
};
BOOST_DESCRIBE_STRUCT(CommandSpec, (),
                      (argv, cwd, user, env_names, timeout_ms, accepts_input, terminal, as_envd,
                       tag, is_masked, shell))

/// Where a masked command's `argv` is among its environment values. No variable can have this name.
inline constexpr const char* unmasked_argv_name = "=argv";

/// Of a command with its descendants, as the guest has counted.
struct ProcessUsage {
  std::uint64_t cpu_ms = 0;
  std::uint64_t peak_memory_bytes = 0;
  bool operator==(const ProcessUsage&) const = default;
};
BOOST_DESCRIBE_STRUCT(ProcessUsage, (), (cpu_ms, peak_memory_bytes))

struct ProcessEnd {
  ExitStatus status = ExitStatus::unknown;
  int exit_code = 1;
  std::optional<int> signal;
  std::optional<Reason> reason;
  std::optional<ProcessUsage> usage;
  bool operator==(const ProcessEnd&) const = default;
};
BOOST_DESCRIBE_STRUCT(ProcessEnd, (), (status, exit_code, signal, reason, usage))

/// A process that had another session: in the guest that this one is a copy of, or until it exited.
struct Inheritance {
  std::string process;       ///< Its name in the guest: the id of the session that started it.
  std::uint64_t offset = 0;  ///< Where in its output this session's begins.
  int pid = 0;
  bool is_late = false;  ///< The session has what descendants print after the exit.
};
BOOST_DESCRIBE_STRUCT(Inheritance, (), (process, offset, pid, is_late))

struct SessionStart {
  bool input_open = false;
};

struct SessionCreated {
  static constexpr std::string_view type = "session.created";
  std::string tenant;
  std::string sandbox;
  CommandSpec command;
  std::optional<Inheritance> inheritance;
  SessionKind kind = SessionKind::process;
  std::optional<SessionTarget> target;
};
BOOST_DESCRIBE_STRUCT(SessionCreated, (), (tenant, sandbox, command, inheritance, kind, target))

struct SessionStarting {
  static constexpr std::string_view type = "session.starting";
  std::string incarnation;
  bool input_open = false;
};
BOOST_DESCRIBE_STRUCT(SessionStarting, (), (incarnation, input_open))

struct SessionStarted {
  static constexpr std::string_view type = "session.started";
  int pid = 0;
  bool is_recorded = false;
};
BOOST_DESCRIBE_STRUCT(SessionStarted, (), (pid, is_recorded))

/// The guest could not start the command.
struct SessionFailed {
  static constexpr std::string_view type = "session.failed";
  Error error;
};
BOOST_DESCRIBE_STRUCT(SessionFailed, (), (error))

/// The guest had no room for the command. A later attachment may start it.
struct SessionDeferred {
  static constexpr std::string_view type = "session.deferred";
  Error error;
};
BOOST_DESCRIBE_STRUCT(SessionDeferred, (), (error))

struct SessionSignaled {
  static constexpr std::string_view type = "session.signaled";
  int signal = 0;
  bool descendants = false;
};
BOOST_DESCRIBE_STRUCT(SessionSignaled, (), (signal, descendants))

struct SessionResized {
  static constexpr std::string_view type = "session.resized";
  TerminalSize size;
  std::uint64_t offset = 0;  ///< How much output had come at the size before.
};
BOOST_DESCRIBE_STRUCT(SessionResized, (), (size, offset))

struct SessionExited {
  static constexpr std::string_view type = "session.exited";
  ProcessEnd end;
  OutputSummary output;
  std::optional<std::string> late_session;  ///< Begins with this event, if descendants may print.
};
BOOST_DESCRIBE_STRUCT(SessionExited, (), (end, output, late_session))

/// No token works for the session any more. Its process, if it has one, is left alone.
struct SessionRevoked {
  static constexpr std::string_view type = "session.revoked";
};
BOOST_DESCRIBE_STRUCT(SessionRevoked, (), ())

/// Retention has removed the output. Its length and digest stay in the exit event.
struct SessionOutputExpired {
  static constexpr std::string_view type = "session.output_expired";
};
BOOST_DESCRIBE_STRUCT(SessionOutputExpired, (), ())

/// The command's text and its output so far are erased. A command that has not started never will.
struct SessionRedacted {
  static constexpr std::string_view type = "session.redacted";
  bool keeps_text = false;  ///< Its events have the text in them, where it cannot be erased.
};
BOOST_DESCRIBE_STRUCT(SessionRedacted, (), (keeps_text))

/// One command in one sandbox, or access to one of its ports or folders.
struct Session {
  using Fact = std::variant<SessionCreated, SessionStarting, SessionStarted, SessionFailed,
                            SessionDeferred, SessionSignaled, SessionExited, SessionRevoked,
                            SessionOutputExpired, SessionRedacted, SessionResized>;

  std::string id;
  std::string tenant;
  std::string sandbox;
  CommandSpec command;
  std::optional<Inheritance> inheritance;
  SessionKind kind = SessionKind::process;
  std::optional<SessionTarget> target;
  bool revoked = false;
  SessionPhase phase = SessionPhase::absent;
  std::string incarnation;  ///< The only one in which it may run.
  bool input_open = false;
  std::optional<int> pid;
  std::uint64_t signals_sent = 0;
  SessionSignaled last_signal;
  std::optional<Error> error;
  std::optional<ProcessEnd> end;
  OutputSummary output;  ///< Once it has exited.
  std::optional<std::string> late_session;
  Instant created_at;
  Instant updated_at;
  std::optional<Instant> exited_at;
  bool output_expired = false;  ///< Retention or a redaction has removed it.
  bool redacted = false;
  std::string created_by;
  std::optional<TerminalSize> resized_to;
  std::uint64_t resizes = 0;

  [[nodiscard]] bool exists() const { return phase != SessionPhase::absent; }
  [[nodiscard]] const std::string& name_in_guest() const {
    return inheritance ? inheritance->process : id;
  }
  [[nodiscard]] std::optional<TerminalSize> terminal_size() const {
    return resized_to ? resized_to : command.terminal;
  }
  [[nodiscard]] bool is_late() const { return inheritance && inheritance->is_late; }
  [[nodiscard]] bool has_finished_output() const { return output.length > 0 && !output_expired; }
  [[nodiscard]] bool in_guest() const {
    return phase == SessionPhase::starting || phase == SessionPhase::running;
  }
};
BOOST_DESCRIBE_STRUCT(Session, (),
                      (id, tenant, sandbox, command, inheritance, kind, target, revoked, phase,
                       incarnation, input_open, pid, signals_sent, last_signal, error, end, output,
                       late_session, created_at, updated_at, exited_at, output_expired, redacted,
                       created_by, resized_to, resizes))

std::string_view id_prefix_of(SessionKind kind);
bool is_session_id(std::string_view text);

void evolve(Session& session, const Session::Fact& fact, Instant at);

inline void attribute(Session& session, const Session::Fact& fact, const Cause& cause) {
  if (std::holds_alternative<SessionCreated>(fact)) session.created_by = cause.principal;
}

}  // namespace airlock
