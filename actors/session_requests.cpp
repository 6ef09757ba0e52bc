#include "actors/session_requests.hpp"

#include "actors/effects/runners.hpp"

namespace airlock {
namespace {

constexpr Duration guest_patience = SandboxRequests::guest_patience;

Failure no_such_session(const std::string& id) {
  return {Errc::not_found, "there is no session " + id};
}

}  // namespace

Task<Session> SessionRequests::create(Caller caller, std::optional<Idempotency> idempotency,
                                      std::string sandbox, CommandSpec command,
                                      Environment env) const {
  command.env_names = names_in(env);
  return admit(std::move(caller), std::move(idempotency), std::move(sandbox),
               {.command = std::move(command)}, std::move(env));
}

Task<Session> SessionRequests::create(Caller caller, std::optional<Idempotency> idempotency,
                                      std::string sandbox, SessionKind kind,
                                      SessionTarget target) const {
  return admit(std::move(caller), std::move(idempotency), std::move(sandbox),
               {.kind = kind, .target = std::move(target)}, {});
}

Task<Session> SessionRequests::admit(Caller caller, std::optional<Idempotency> idempotency,
                                     std::string sandbox, AdmitSession admit,
                                     Environment env) const {
  admit.session = services_.new_id_within(sandbox, id_prefix_of(admit.kind));
  admit.wake_operation = services_.new_id_within(sandbox, id_prefix::operation);
  const auto commit = [&](Events claim) -> Task<void> {
    co_await sandboxes_.get(caller, sandbox);
    services_.require_serving();
    co_await services_.require_disk_room();
    if (!env.empty()) {
      co_await services_.on_pool([&] { services_.secrets.put(sandbox, admit.session, env); });
    }
    const std::optional<Error> error = co_await error_from(
        discard(services_.entities.submit(sandbox, admit, caller.cause, std::move(claim))));
    if (!error) co_return;
    if (!env.empty() && !may_have_been_stored(*error)) {
      co_await erase_unused_secrets(sandbox, admit.session);
    }
    throw Failure(*error);
  };
  const KeyClaimed claim = co_await gate_.once(caller, std::move(idempotency),
                                               {.sandbox = sandbox, .made = admit.session}, commit);
  co_return co_await services_.read<Session>(claim.made);
}

Task<void> SessionRequests::erase_unused_secrets(std::string sandbox, std::string session) const {
  co_await services_.on_pool([&] {
    // A delete may have swept the sandbox's folder just before this request made it again.
    const auto owner = services_.views.find<Sandbox>(sandbox);
    if (owner.exists() && owner.phase != SandboxPhase::deleting) {
      services_.secrets.erase(sandbox, session);
    } else {
      services_.secrets.erase_all_of(sandbox);
    }
  });
}

Task<Session> SessionRequests::get(Caller caller, std::string sandbox, std::string id) const {
  if (!is_session_id(id)) throw no_such_session(id);
  auto session = co_await services_.read<Session>(id);
  if (session.sandbox != sandbox || session.tenant != caller.tenant) throw no_such_session(id);
  co_return session;
}

Task<Page<Session>> SessionRequests::running(Caller caller, std::string sandbox,
                                             PageRequest page) const {
  const Sandbox owner = co_await sandboxes_.get(caller, sandbox);
  if (owner.phase == SandboxPhase::creating) throw Failure(sandbox_not_running(owner));
  co_await sandboxes_.use(caller.cause, sandbox, Activity::access);
  co_return co_await services_.on_pool([&] { return services_.views.processes(sandbox, page); });
}

Task<SessionProgress> SessionRequests::start(Cause cause, std::string id, bool input_open) const {
  return services_.runtime.clock.within(guest_patience,
                                        start_and_wait(std::move(cause), std::move(id), input_open),
                                        guest_not_ready());
}

Task<SessionProgress> SessionRequests::start_and_wait(Cause cause, std::string id,
                                                      bool input_open) const {
  const auto session = co_await services_.read<Session>(id);
  if (!session.exists()) throw no_such_session(id);
  if (session.phase == SessionPhase::pending) {
    const Sandbox sandbox = co_await sandboxes_.use(cause, session.sandbox, Activity::command);
    co_await services_.entities.submit(id, SessionStarting{sandbox.incarnation, input_open},
                                       std::move(cause));
  }
  SessionProgress progress = co_await wait_for(
      id, [](const SessionProgress& now) { return now.session.phase != SessionPhase::starting; });
  if (progress.session.error) throw Failure(*progress.session.error);
  co_return progress;
}

Task<SessionProgress> SessionRequests::progress_beyond(std::string id, std::uint64_t offset) const {
  return wait_for(std::move(id), [offset](const SessionProgress& now) {
    return now.output_length > offset || !now.session.in_guest();
  });
}

Task<SessionProgress> SessionRequests::wait_for(std::string id, Predicate reached) const {
  Watchers::Watch watch(services_.watchers, id);
  for (;; co_await watch.next_change()) {
    const SessionRunner* runner = runners_.session_runner(id);
    std::optional<std::uint64_t> length =
        runner != nullptr ? runner->output_length() : std::nullopt;
    Session session = runner != nullptr ? runner->session() : co_await services_.read<Session>(id);
    if (!session.in_guest()) length = session.output.length;
    if (!length) continue;
    SessionProgress progress{std::move(session), *length};
    if (reached(progress)) co_return progress;
  }
}

Task<void> SessionRequests::signal(Caller caller, Session session, SessionSignaled signal) const {
  if (session.in_guest()) co_await sandboxes_.use(caller.cause, session.sandbox, Activity::access);
  session = co_await services_.entities.submit(session.id, signal, caller.cause);
  if (session.phase != SessionPhase::running) co_return;
  const protocol::Signal request = last_signal_of(session);
  co_await services_.runtime.clock.within(
      guest_patience, runners_.deliver(session, [&](Guest& guest) { return guest.call(request); }),
      guest_not_ready());
}

Task<void> SessionRequests::write_input(Caller caller, Session session, std::uint64_t offset,
                                        std::string bytes, bool close) const {
  if (!session.command.accepts_input) {
    throw Failure(Errc::conflict, "the command was not created with standard input");
  }
  if (session.in_guest()) co_await sandboxes_.use(caller.cause, session.sandbox, Activity::access);
  session = (co_await start(caller.cause, session.id, true)).session;
  const protocol::Input request{session.name_in_guest(), offset, close};
  const bool delivered =
      session.in_guest() &&
      co_await services_.runtime.clock.within(
          guest_patience,
          runners_.deliver(session, [&](Guest& guest) { return guest.call(request, bytes); }),
          {Errc::not_ready, "the command has not read its input yet; send the same again"});
  if (!delivered) throw Failure(Errc::conflict, "the command has ended");
}

}  // namespace airlock
