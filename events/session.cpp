#include "events/session.hpp"

#include "events/ids.hpp"
#include "events/typed_text.hpp"

namespace airlock {
namespace {

// In the order of SessionKind.
constexpr std::array session_prefixes{id_prefix::process, id_prefix::terminal,
                                      id_prefix::file_watch, id_prefix::port, id_prefix::protocol};

void apply(Session& session, const SessionCreated& created) {
  session.tenant = created.tenant;
  session.sandbox = created.sandbox;
  session.command = created.command;
  session.inheritance = created.inheritance;
  session.kind = created.kind;
  session.target = created.target;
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

void apply(Session& session, const SessionResized& resized) {
  session.resized_to = resized.size;
  ++session.resizes;
}

void apply(Session& session, const SessionExited& exited) {
  session.end = exited.end;
  session.output = exited.output;
  session.late_session = exited.late_session;
  session.phase = SessionPhase::exited;
}

void apply(Session& session, const SessionRevoked& /*revoked*/) { session.revoked = true; }

void apply(Session& session, const SessionOutputExpired& /*expired*/) {
  session.output_expired = true;
}

void apply(Session& session, const SessionRedacted& /*redacted*/) {
  session.command.argv = {redacted_text};
  session.command.cwd.reset();
  if (session.error) session.error->message = redacted_text;
  session.revoked = session.revoked || session.phase == SessionPhase::pending;
  session.redacted = true;
  // What a running command prints from now on is kept.
  session.output_expired = !session.in_guest();
}

}  // namespace

std::string_view id_prefix_of(SessionKind kind) {
  return session_prefixes.at(static_cast<std::size_t>(kind));
}

bool is_session_id(std::string_view text) {
  return std::ranges::any_of(session_prefixes, [&](auto prefix) { return is_id(text, prefix); });
}

void evolve(Session& session, const Session::Fact& fact, Instant at) {
  if (session.phase == SessionPhase::absent) session.created_at = at;
  std::visit([&](const auto& alternative) { apply(session, alternative); }, fact);
  if (std::holds_alternative<SessionExited>(fact)) session.exited_at = at;
  if (!std::holds_alternative<SessionOutputExpired>(fact)) session.updated_at = at;
}

}  // namespace airlock
