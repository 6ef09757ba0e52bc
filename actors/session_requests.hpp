#pragma once

#include "actors/sandbox_requests.hpp"

namespace airlock {

class Runners;

struct SessionProgress {
  Session session;
  std::uint64_t output_length = 0;  ///< All of it is durable.
};

/// What clients can do with commands. Refusals are thrown.
class SessionRequests {
 public:
  SessionRequests(const Services& services, const IdempotencyGate& gate,
                  const SandboxRequests& sandboxes, Runners& runners)
      : services_(services), gate_(gate), sandboxes_(sandboxes), runners_(runners) {}

  /// Records a command, which start() then runs. The names in `command` are set from `env`.
  Task<Session> create(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                       CommandSpec command, Environment env) const;

  /// Records a session that leads to a port or a folder.
  Task<Session> create(Caller caller, std::optional<Idempotency> idempotency, std::string sandbox,
                       SessionKind kind, SessionTarget target) const;

  /// Also finds the sessions of a deleted sandbox.
  Task<Session> get(Caller caller, std::string sandbox, std::string id) const;
  Task<Page<Session>> running(Caller caller, std::string sandbox, PageRequest page) const;

  /// Starts the command unless that has been done, and waits until it has a process or has ended.
  /// Throws why it could not start. The caller's right to the session is not checked.
  Task<SessionProgress> start(Cause cause, std::string id, bool input_open) const;

  /// Waits until there is durable output past `offset`, or the command has ended.
  Task<SessionProgress> progress_beyond(std::string id, std::uint64_t offset) const;

  Task<void> signal(Caller caller, Session session, SessionSignaled signal) const;

  /// Writes `bytes` at `offset` of the command's input, starting the command if need be.
  Task<void> write_input(Caller caller, Session session, std::uint64_t offset, std::string bytes,
                         bool close) const;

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
};

}  // namespace airlock
