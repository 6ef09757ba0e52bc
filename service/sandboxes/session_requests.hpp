#pragma once

#include <set>

#include "events/session.hpp"
#include "service/sandboxes/sandbox_requests.hpp"
#include "service/sandboxes/terminal_window.hpp"

namespace airlock {

class IdempotencyGate;
class OutputFollower;
class Runners;
struct AdmitSession;
struct Services;

struct SessionProgress {
  Session session;
  std::uint64_t output_length = 0;  ///< All of it is durable.
};

/// Throws `conflict` if the session can get no new token: it is revoked, or it has expired and has
/// no output to read.
void require_attachable(const Session& session, Instant now);

/// What clients can do with sessions. Refusals are thrown.
class SessionRequests {
 public:
  SessionRequests(const Services& services, const IdempotencyGate& gate,
                  const SandboxRequests& sandboxes, Runners& runners)
      : services_(services), gate_(gate), sandboxes_(sandboxes), runners_(runners) {}

  /// Records a command, which start() then runs. The names in `command` are set from `env`.
  /// A caller that is about to call start() saves a commit by saying so in `start`.
  Task<Session> create(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                       CommandSpec command, Environment env,
                       SessionKind kind = SessionKind::process,
                       std::optional<SessionStart> start = {}) const;

  /// Records a session that leads to a port or a folder.
  Task<Session> create(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                       SessionKind kind, SessionTarget target) const;

  /// Also finds the sessions of a deleted sandbox.
  Task<Session> get(Caller caller, std::string sandbox, std::string id) const;
  Task<Page<Session>> running(Caller caller, std::string sandbox, PageRequest page) const;
  /// The command that has this pid or tag in the guest, or else the last that had it, among the
  /// sandbox's latest thousand. The caller's right to the sandbox is not checked.
  Task<std::optional<Session>> find_process(std::string sandbox,
                                            std::variant<int, std::string> pid_or_tag) const;

  /// The sandbox's sessions that have not expired, newest first.
  Task<Page<Session>> list(Caller caller, std::string sandbox, std::optional<SessionKind> kind,
                           PageRequest page) const;

  /// Finds a session for the holder of its token. Throws `unauthorized` if it has been revoked.
  Task<Session> attach(std::string id) const;

  /// Ends all access by token. A process is left alone.
  Task<Session> revoke(Caller caller, std::string sandbox, std::string id) const;
  /// Returns once the session is revoked.
  Task<void> revocation(std::string id) const;

  /// Starts the command unless that has been done, and waits until it has a process or has ended.
  /// Throws why it could not start. The caller's right to the session is not checked.
  Task<SessionProgress> start(Cause cause, std::string id, bool input_open) const;

  /// The session's current state and output length. Unlike start(), it does not start the command.
  Task<SessionProgress> progress(std::string id) const;

  /// Waits until there is durable output past `offset`, the command has ended, or the session
  /// is revoked.
  Task<SessionProgress> progress_beyond(std::string id, std::uint64_t offset) const;

  [[nodiscard]] OutputFollower follow(SessionProgress progress, std::uint64_t offset,
                                      bool is_live = true) const;

  /// Waits until the command's guest is running, paused or suspended, and no longer as in `known`.
  /// A sleep that the server will end by itself does not count.
  Task<Sandbox> next_guest_state(std::string sandbox, std::string incarnation,
                                 SandboxPhase known) const;

  Task<void> signal(Caller caller, Session session, SessionSignaled signal) const;

  /// Writes `bytes` at `offset` of the command's input, starting the command if need be.
  Task<void> write_input(Caller caller, Session session, std::uint64_t offset, std::string bytes,
                         bool close) const;

  /// Like write_input() for a command that has started, but it waits behind other writers, and for
  /// as long as the command takes to read. With no `offset`, the bytes are appended. Returns the
  /// offset after them.
  Task<std::uint64_t> feed(Cause cause, Session session, std::optional<std::uint64_t> offset,
                           std::string bytes, bool close) const;

  Task<void> resize(Cause cause, Session session, TerminalSize size) const;
  /// Like resize(), but it is no use of the sandbox, and so wakes nothing.
  Task<void> set_size(Cause cause, Session session, TerminalSize size) const;
  [[nodiscard]] TerminalWindow::Table& windows() const { return windows_; }

 private:
  using Predicate = std::function<bool(const SessionProgress&)>;
  Task<Session> admit(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                      AdmitSession admit, Environment env) const;
  Task<SessionProgress> wait_for(std::string id, Predicate reached) const;
  Task<SessionProgress> start_and_wait(Cause cause, std::string id, bool input_open) const;
  Task<void> erase_unused_secrets(std::string sandbox, std::string session) const;

  const Services& services_;
  const IdempotencyGate& gate_;
  const SandboxRequests& sandboxes_;
  Runners& runners_;
  mutable std::set<std::string> being_fed_;
  mutable TerminalWindow::Table windows_;
};

}  // namespace airlock
