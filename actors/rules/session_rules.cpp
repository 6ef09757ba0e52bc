#include "actors/rules/session_rules.hpp"

namespace airlock {
namespace {

constexpr std::uint64_t recorded_resizes_max = 10'000;

Result<bool> is_news(const Session& session, const SessionCreated& /*created*/, Instant /*now*/) {
  if (session.exists()) return Error{Errc::conflict, "the session exists already"};
  return true;
}

Result<bool> is_news(const Session& session, const SessionStarting& /*starting*/, Instant now) {
  if (session.phase != SessionPhase::pending) return false;
  if (session.target) return Error{Errc::invalid_request, "the session has no command"};
  if (session.revoked) {
    return Error{Errc::conflict, "the session has been revoked", {{"reason", "session_ended"}}};
  }
  if (now < session.created_at + session_start_window) return true;
  return Error{Errc::conflict,
               "the command was not started within 24 hours; create another",
               {{"reason", "session_ended"}}};
}

template <class Outcome>
  requires std::same_as<Outcome, SessionStarted> || std::same_as<Outcome, SessionFailed> ||
           std::same_as<Outcome, SessionDeferred>
Result<bool> is_news(const Session& session, const Outcome& /*outcome*/, Instant /*now*/) {
  return session.phase == SessionPhase::starting;
}

Result<bool> is_news(const Session& session, const SessionSignaled& /*signaled*/, Instant /*now*/) {
  if (session.phase == SessionPhase::running) return true;
  if (session.phase == SessionPhase::exited) return false;
  return Error{Errc::not_found, "the command has no process"};
}

Result<bool> is_news(const Session& session, const SessionResized& resized, Instant /*now*/) {
  return session.in_guest() && session.terminal_size() != resized.size &&
         session.resizes < recorded_resizes_max;
}

Result<bool> is_news(const Session& session, const SessionExited& /*exited*/, Instant /*now*/) {
  return session.in_guest();
}

Result<bool> is_news(const Session& session, const SessionRevoked& /*revoked*/, Instant /*now*/) {
  return !session.revoked;
}

Result<bool> is_news(const Session& session, const SessionOutputExpired& /*expired*/,
                     Instant /*now*/) {
  return session.has_finished_output();
}

Result<bool> is_news(const Session& session, const SessionRedacted& /*redacted*/, Instant /*now*/) {
  if (session.target) return Error{Errc::invalid_request, "the session has no command"};
  // The runner of a starting session still needs the command's arguments.
  if (session.phase == SessionPhase::starting) {
    return Error{Errc::conflict, session.id + " of " + session.sandbox + " is starting; try again"};
  }
  return !session.redacted || !session.output_expired;
}

/// It commits with the exit, so no crash can leave the output with nobody to follow it.
Delegation begin_late_session(const Session& session, const SessionExited& exited) {
  const CommandSpec command{
      .argv = session.command.argv, .cwd = session.command.cwd, .user = session.command.user};
  const std::uint64_t start = session.inheritance ? session.inheritance->offset : 0;
  const Inheritance inheritance{session.name_in_guest(), start + exited.output.length,
                                session.pid.value_or(0), true};
  return {*exited.late_session,
          std::vector<SessionCommand>{
              SessionCreated{session.tenant, session.sandbox, command, inheritance},
              SessionStarting{session.incarnation}, SessionStarted{inheritance.pid}}};
}

}  // namespace

Result<Decision<Session>> decide(const Session& session, const SessionCommand& command,
                                 Instant now) {
  if (!session.exists() && !std::holds_alternative<SessionCreated>(command)) {
    return Error{Errc::not_found, "there is no such session"};
  }
  Result<bool> news =
      std::visit([&](const auto& fact) { return is_news(session, fact, now); }, command);
  if (const Error* refusal = news.error()) return *refusal;
  if (!news.value()) return Decision<Session>{};
  Decision<Session> decision{.facts = {command}};
  if (const auto* exited = std::get_if<SessionExited>(&command);
      exited != nullptr && exited->late_session) {
    decision.delegations.push_back(begin_late_session(session, *exited));
  }
  return decision;
}

}  // namespace airlock
