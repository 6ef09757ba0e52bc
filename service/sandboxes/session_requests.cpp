#include "service/sandboxes/session_requests.hpp"

#include "actors/rules/transitions.hpp"
#include "actors/runners/runners.hpp"
#include "events/log/output_reader.hpp"
#include "events/masking.hpp"
#include "events/sandbox_status.hpp"
#include "guest/protocol/interaction.hpp"
#include "service/access/access_records.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/output_follower.hpp"

namespace airlock {
namespace {

constexpr Duration guest_timeout = SandboxRequests::guest_timeout;
constexpr std::size_t processes_searched_max = 1024;  // As many as a guest can run at once.

Failure no_such_session(const std::string& id) {
  return {Errc::not_found, "there is no session " + id};
}

Failure command_has_ended() { return {Errc::conflict, "the command has ended"}; }

void mask_argv(CommandSpec& command, Environment& secrets) {
  const std::vector<std::string> masked = mask_arguments(command.argv);
  command.is_masked = masked != command.argv;
  if (command.is_masked) secrets[unmasked_argv_name] = to_text(std::exchange(command.argv, masked));
}

void require_good_token(const TokenTable& tokens, const std::string& principal, Instant asked_at) {
  if (!tokens.has_ended(principal, asked_at)) return;
  throw Failure(Errc::conflict,
                "the token that asked for this command has expired or has been revoked",
                {{"reason", "session_ended"}});
}

void require_input(const Session& session, bool close) {
  if (!session.command.accepts_input) {
    throw Failure(Errc::conflict, "the command was not created with standard input");
  }
  if (close && session.command.terminal) {
    throw Failure(Errc::conflict, "a terminal's input cannot be closed; send Ctrl-D instead");
  }
}

/// An old agent goes on counting an inherited process's input, and would skip a new session's first
/// bytes as a repeat.
Task<Json> deliver_input(Guest& guest, const Session& session, protocol::Input request,
                         const std::string& bytes) {
  if (session.inheritance && !guest.keeps_calls() && request.offset == 0 && !bytes.empty()) {
    const Json length = co_await guest.call(protocol::InputLength{request.process});
    if (length.is_number_unsigned() && length != 0) {
      throw Failure(Errc::conflict, "this inherited process has had " + length.dump() +
                                        " bytes of input; go on from that offset");
    }
  }
  co_return co_await guest.call(request, bytes);
}

/// Lets one request at a time write to a session's input.
class InputLock {
 public:
  InputLock(std::set<std::string>& taken, Watchers& watchers, std::string name)
      : taken_(taken), watchers_(watchers), name_(std::move(name)) {}
  InputLock(const InputLock&) = delete;
  InputLock& operator=(const InputLock&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
  ~InputLock() {
    if (!held_) return;
    taken_.erase(name_);
    watchers_.notify(name_);
  }

  Task<void> take() {
    Watchers::Watch watch(watchers_, name_);
    while (!taken_.insert(name_).second) co_await watch.next_change();
    held_ = true;
  }

 private:
  std::set<std::string>& taken_;
  Watchers& watchers_;
  std::string name_;
  bool held_ = false;
};

}  // namespace

void require_attachable(const Session& session, Instant now) {
  const bool expired = session.target && now >= session.created_at + session_start_window;
  if (!session.revoked && !expired) return;
  throw Failure(Errc::conflict,
                session.revoked ? "the session has been revoked; create another"
                                : "the session has expired; create another",
                {{"reason", "session_ended"}});
}

Task<Session> SessionRequests::create(Caller caller, std::optional<Idempotency> idempotency,
                                      std::string sandbox, CommandSpec command, Environment env,
                                      SessionKind kind, std::optional<SessionStart> start) const {
  if (command.terminal) command.accepts_input = true;
  command.env_names = names_in(env);
  if (services_.log.keeps_text_apart()) mask_argv(command, env);
  return admit(std::move(caller), std::move(idempotency), std::move(sandbox),
               {.command = std::move(command), .kind = kind, .start = start}, std::move(env));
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
  const CommitQueue::Permit permit = co_await gate_.queue().acquire(caller.tenant, sandbox);
  const KeyClaimed claim = co_await gate_.once(caller, std::move(idempotency),
                                               {.sandbox = sandbox, .made = admit.session}, commit);
  auto session = co_await services_.read<Session>(claim.made);
  require_attachable(session, services_.runtime.clock.now());
  co_return session;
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
  Page<Session> found =
      co_await services_.on_pool([&] { return services_.views.processes(sandbox, page); });
  std::erase_if(found.items, [](const Session& session) { return session.is_late(); });
  co_return found;
}

Task<std::optional<Session>> SessionRequests::find_process(
    std::string sandbox, std::variant<int, std::string> pid_or_tag) const {
  const auto is_wanted = [&](const Session& session) {
    if (session.is_late()) return false;
    if (const int* pid = std::get_if<int>(&pid_or_tag)) return session.pid == *pid;
    return session.pid && session.command.tag == std::get<std::string>(pid_or_tag);
  };
  const auto search = [&](const auto& read_page) -> std::optional<Session> {
    PageRequest next{.limit = 16};
    for (std::size_t seen = 0; seen < processes_searched_max;) {
      const Page<Session> page = read_page(next);
      const auto found = std::ranges::find_if(page.items, is_wanted);
      if (found != page.items.end()) return *found;
      if (!page.next) break;
      seen += page.items.size();
      next.after = *page.next;
    }
    return std::nullopt;
  };
  co_return co_await services_.on_pool([&] {
    const Views& views = services_.views;
    const auto running =
        search([&](const PageRequest& page) { return views.processes(sandbox, page); });
    return running ? running : search([&](const PageRequest& page) {
      return views.sessions(sandbox, std::nullopt, Instant::min(), page);
    });
  });
}

Task<Page<Session>> SessionRequests::list(Caller caller, std::string sandbox,
                                          std::optional<SessionKind> kind, PageRequest page) const {
  co_await sandboxes_.get(caller, sandbox);
  const Instant since = services_.runtime.clock.now() - session_start_window;
  co_return co_await services_.on_pool(
      [&] { return services_.views.sessions(sandbox, kind, since, page); });
}

Task<Session> SessionRequests::attach(std::string id) const {
  auto session = co_await services_.read<Session>(id);
  if (!session.exists()) throw no_such_session(id);
  if (session.revoked) {
    throw Failure(Errc::unauthorized, "the session has been revoked",
                  {{"reason", "session_ended"}});
  }
  co_return session;
}

Task<Session> SessionRequests::revoke(Caller caller, std::string sandbox, std::string id) const {
  co_await get(caller, sandbox, id);
  Session session = co_await services_.entities.submit(id, SessionRevoked{}, caller.cause);
  if (session.phase == SessionPhase::pending && session.command.has_secrets()) {
    co_await erase_unused_secrets(sandbox, id);
  }
  co_return session;
}

Task<void> SessionRequests::revocation(std::string id) const {
  return discard(
      wait_for(std::move(id), [](const SessionProgress& now) { return now.session.revoked; }));
}

Task<SessionProgress> SessionRequests::start(Cause cause, std::string id, bool input_open) const {
  return services_.runtime.clock.within(guest_timeout,
                                        start_and_wait(std::move(cause), std::move(id), input_open),
                                        guest_not_ready());
}

Task<SessionProgress> SessionRequests::start_and_wait(Cause cause, std::string id,
                                                      bool input_open) const {
  const auto session = co_await services_.read<Session>(id);
  if (!session.exists()) throw no_such_session(id);
  if (session.phase == SessionPhase::pending) {
    const TokenTable& tokens = services_.access.tokens();
    require_good_token(tokens, session.created_by, session.created_at);
    const Sandbox sandbox = co_await sandboxes_.use(cause, session.sandbox, Activity::command);
    // A wake can take minutes.
    require_good_token(tokens, session.created_by, session.created_at);
    require_good_token(tokens, cause.principal, services_.runtime.clock.now());
    co_await services_.entities.submit(id, SessionStarting{sandbox.incarnation, input_open},
                                       std::move(cause));
  }
  SessionProgress progress = co_await wait_for(
      id, [](const SessionProgress& now) { return now.session.phase != SessionPhase::starting; });
  if (progress.session.error) throw Failure(*progress.session.error);
  co_return progress;
}

Task<SessionProgress> SessionRequests::progress(std::string id) const {
  return wait_for(std::move(id), [](const SessionProgress& /*now*/) { return true; });
}

Task<SessionProgress> SessionRequests::progress_beyond(std::string id, std::uint64_t offset) const {
  return wait_for(std::move(id), [offset](const SessionProgress& now) {
    return now.output_length > offset || !now.session.in_guest() || now.session.revoked;
  });
}

OutputFollower SessionRequests::follow(SessionProgress progress, std::uint64_t offset,
                                       bool is_live) const {
  auto reader = std::make_shared<OutputReader>(
      services_.data.output(progress.session.sandbox, progress.session.id), offset);
  return {*this, services_.runtime.pool, std::move(reader), std::move(progress), is_live};
}

Task<Sandbox> SessionRequests::next_guest_state(std::string sandbox, std::string incarnation,
                                                SandboxPhase known) const {
  const auto is_news = [&](const Sandbox& state) {
    return state.phase != known &&
           (state.phase == SandboxPhase::running || state.phase == SandboxPhase::paused ||
            state.phase == SandboxPhase::suspended) &&
           !is_system_suspended(state) && !end_of_incarnation(state, incarnation);
  };
  Watchers::Watch watch(services_.watchers, sandbox);
  for (;; co_await watch.next_change()) {
    if (const SandboxRunner* runner = runners_.sandbox_runner(sandbox)) {
      if (is_news(runner->sandbox())) co_return runner->sandbox();
    } else if (const auto state = co_await services_.read<Sandbox>(sandbox); is_news(state)) {
      co_return state;
    }
  }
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
  std::optional<Accepted> wake;
  // A writer is paused again at once, so the signal that ends it must go first at the resume.
  if (session.in_guest() && is_paused_for_disk(co_await services_.read<Sandbox>(session.sandbox))) {
    co_await services_.require_disk_share(session.tenant, DiskClaim::run);
    wake = co_await sandboxes_.request(caller, std::nullopt, session.sandbox,
                                       {OperationKind::wake_sandbox});
  } else if (session.in_guest()) {
    co_await sandboxes_.use(caller.cause, session.sandbox, Activity::access);
  }
  session = co_await services_.entities.submit(session.id, signal, caller.cause);
  if (wake) co_await sandboxes_.outcome(caller, *wake);
  if (session.phase != SessionPhase::running) co_return;
  const protocol::Signal request = last_signal_of(session);
  co_await services_.runtime.clock.within(
      guest_timeout,
      runners_.deliver(session.sandbox, session.incarnation,
                       [&](Guest& guest) { return guest.call(request); }),
      guest_not_ready());
}

Task<void> SessionRequests::write_input(Caller caller, Session session, std::uint64_t offset,
                                        std::string bytes, bool close) const {
  require_input(session, close);
  if (session.in_guest()) co_await sandboxes_.use(caller.cause, session.sandbox, Activity::access);
  session = (co_await start(caller.cause, session.id, true)).session;
  const protocol::Input request{session.name_in_guest(), offset, close};
  const auto write = [&]() -> Task<bool> {
    // The request that this one repeats may still wait, though its client has gone.
    InputLock input_lock(being_fed_, services_.watchers, "input of " + session.id);
    co_await input_lock.take();
    co_return co_await runners_.deliver(session.sandbox, session.incarnation, [&](Guest& guest) {
      return deliver_input(guest, session, request, bytes);
    });
  };
  const bool delivered =
      session.in_guest() &&
      co_await services_.runtime.clock.within(
          guest_timeout, write(),
          {Errc::not_ready, "the command has not read its input yet; send the same again"});
  if (!delivered) throw command_has_ended();
}

Task<std::uint64_t> SessionRequests::feed(Cause cause, Session session,
                                          std::optional<std::uint64_t> offset, std::string bytes,
                                          bool close) const {
  require_input(session, close);
  InputLock input_lock(being_fed_, services_.watchers, "input of " + session.id);
  co_await input_lock.take();
  if (runners_.session_runner(session.id) == nullptr) throw command_has_ended();
  co_await sandboxes_.use(std::move(cause), session.sandbox, Activity::access);
  // The offset is fixed before the first attempt, so that a repeat on the next link is harmless.
  const auto write = [&](Guest& guest) -> Task<Json> {
    if (!offset) {
      const Json length = co_await guest.call(protocol::InputLength{session.name_in_guest()});
      if (!length.is_number_unsigned()) {
        throw Failure(Errc::operation_failed, "the guest's answer has the wrong shape");
      }
      offset = length.get<std::uint64_t>();
    }
    co_return co_await guest.call(protocol::Input{session.name_in_guest(), *offset, close}, bytes);
  };
  if (!co_await runners_.deliver(session.sandbox, session.incarnation, write))
    throw command_has_ended();
  co_return *offset + bytes.size();
}

Task<void> SessionRequests::resize(Cause cause, Session session, TerminalSize size) const {
  if (!session.command.terminal) throw Failure(Errc::conflict, "the command has no terminal");
  if (runners_.session_runner(session.id) == nullptr) co_return;
  co_await sandboxes_.use(cause, session.sandbox, Activity::access);
  co_await set_size(std::move(cause), std::move(session), size);
}

Task<void> SessionRequests::set_size(Cause cause, Session session, TerminalSize size) const {
  const SessionRunner* runner = runners_.session_runner(session.id);
  if (runner == nullptr) co_return;
  // First, so that what the program draws anew lies after the offset. 0.1.0 lacks the event.
  if (services_.log.keeps_text_apart()) {
    const SessionResized resized{size, runner->output_length().value_or(0)};
    co_await services_.entities.submit(session.id, resized, cause);
  }
  const protocol::Resize request{session.name_in_guest(), size.columns, size.rows};
  co_await services_.runtime.clock.within(
      guest_timeout,
      runners_.deliver(session.sandbox, session.incarnation,
                       [&](Guest& guest) { return guest.call(request); }),
      guest_not_ready());
}

}  // namespace airlock
