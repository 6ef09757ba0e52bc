#include "events/session.hpp"

namespace airlock {
namespace {

void apply(Session& session, const SessionCreated& created) {
  session.tenant = created.tenant;
  session.sandbox = created.sandbox;
  session.command = created.command;
  session.inheritance = created.inheritance;
  session.phase = SessionPhase::pending;
}

void apply(Session& session, const SessionStarting& starting) {
  session.incarnation = starting.incarnation;
  session.input_open = starting.input_open;
  session.error.reset();
  session.phase = SessionPhase::starting;
}

void apply(Session& session, const SessionStarted& started) {
  session.pid = started.pid;
  session.phase = SessionPhase::running;
}

void apply(Session& session, const SessionFailed& failed) {
  session.error = failed.error;
  session.phase = SessionPhase::failed;
}

void apply(Session& session, const SessionDeferred& deferred) {
  session.error = deferred.error;
  session.phase = SessionPhase::pending;
}

void apply(Session& session, const SessionSignaled& signaled) {
  ++session.signals_sent;
  session.last_signal = signaled;
}

void apply(Session& session, const SessionExited& exited) {
  session.end = exited.end;
  session.output = exited.output;
  session.phase = SessionPhase::exited;
}

}  // namespace

void evolve(Session& session, const Session::Fact& fact, Instant at) {
  if (session.phase == SessionPhase::absent) session.created_at = at;
  std::visit([&](const auto& alternative) { apply(session, alternative); }, fact);
  session.updated_at = at;
}

}  // namespace airlock
