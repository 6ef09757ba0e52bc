#include "actors/runners/session_runner.hpp"

#include <spdlog/spdlog.h>
#include <boost/algorithm/string/join.hpp>

#include "actors/runners/runners.hpp"
#include "events/log/json_file.hpp"
#include "events/masking.hpp"
#include "events/sandbox_status.hpp"

namespace airlock {
namespace embedded {
std::string_view kept_shell_script();
}
namespace {

// After a batch of this size the next may gather for a moment, which saves syncs and credits.
constexpr std::uint64_t bulk_output_bytes = 16 * 1024;
constexpr Duration bulk_gathering_time{3};

constexpr int timed_out_exit_code = 124;
constexpr int signaled_exit_code_base = 128;

ProcessEnd end_from(const protocol::Exit& exit) {
  ProcessEnd end{.status = ExitStatus::exited, .exit_code = exit.code};
  if (exit.timed_out) {
    end = {.status = ExitStatus::timed_out, .exit_code = timed_out_exit_code};
  } else if (exit.signal != 0) {
    end = {ExitStatus::signaled, signaled_exit_code_base + exit.signal, exit.signal};
  }
  if (exit.out_of_memory) {
    end.reason = {"out_of_memory",
                  "the guest ran out of memory and killed a process of the command"};
  }
  if (exit.has_usage) end.usage = {exit.cpu_microseconds / 1000, exit.peak_memory_bytes};
  return end;
}

}  // namespace

protocol::Signal last_signal_of(const Session& session) {
  return {session.name_in_guest(), session.signals_sent, session.last_signal.signal,
          session.last_signal.descendants};
}

void SessionRunner::observe(const Session& session, ActorHold hold) {
  session_ = session;
  hold_ = std::move(hold);
}

Task<void> SessionRunner::run() {
  while (has_work(session_) && !has_left_) {
    const std::optional<Error> error = co_await error_from(follow_on_one_link());
    if (!error || error->code == Errc::link_lost || !has_work(session_) || has_left_) continue;
    spdlog::warn("{} will be tried again: {}", session_.id, error->message);
    writer_.reset();
    co_await services_.runtime.clock.sleep(retry_delay);
  }
}

Task<void> SessionRunner::follow_on_one_link() {
  if (!writer_) {
    const Path folder = services_.data.output(session_.sandbox, session_.id);
    const std::uint64_t limit = services_.settings.output_bytes_max;
    // A session that is still starting has stored no output yet.
    if (session_.phase == SessionPhase::starting) {
      writer_ = OutputWriter::for_new_command(folder, limit);
    } else {
      writer_ = co_await services_.on_pool([&] { return OutputWriter(folder, limit); });
    }
    if (services_.log.keeps_text_apart()) writer_->set_salt(services_.random(sha256_bytes));
    publish_length();
  }
  const GuestAccess access = co_await runners_.guest_of(session_.sandbox, session_.incarnation);
  if (!access.guest) {
    co_return co_await report_end(
        {.reason = end_of_incarnation(access.sandbox, session_.incarnation)});
  }

  protocol::Run request;
  const auto prepare = [&]() -> Task<void> { request = co_await request_for(access.sandbox); };
  if (const std::optional<Error> error = co_await error_from(prepare())) {
    if (!is_damaged_file(*error)) throw Failure(*error);
    co_return co_await report_refusal(*error);
  }
  if (!request.argv.empty()) co_await runners_.provide_trust(access, request.env);
  const std::unique_ptr<ProcessStream> stream = access.guest->run(request);
  int pid = 0;
  const auto start = [&]() -> Task<void> { pid = co_await stream->started(); };
  if (const std::optional<Error> refusal = co_await error_from(start())) {
    co_return co_await report_refusal(*refusal);
  }
  if (session_.phase == SessionPhase::starting) {
    const SessionStarted started{pid, request.is_recorded && access.guest->keeps_record()};
    // A command that is over already saves a commit. Secrets must be erased between the two.
    if (stream->has_only_exit() && !session_.command.has_secrets() && !ends_step())
      co_return co_await report_exit(co_await store_output(*stream), started);
    co_await report(started);
  }
  co_await erase_secrets();
  // A crash may have come between its event and its delivery. The agent ignores a repeat.
  if (session_.signals_sent > 0) co_await access.guest->call(last_signal_of(session_));
  co_await report_exit(co_await store_output(*stream));
}

// A process that a step holds would otherwise end a new step after every rewind to that one.
bool SessionRunner::ends_step() const {
  const SandboxRunner* owner = runners_.sandbox_runner(session_.sandbox);
  return owner != nullptr && owner->sandbox().spec.steps.follows_work && !session_.inheritance;
}

Task<void> SessionRunner::report_exit(protocol::Exit exit,
                                      std::optional<SessionStarted> unreported) {
  SessionExited exited{end_from(exit), writer_->summary()};
  // A guest must not be able to make sessions without end.
  if (exit.has_late_output && !session_.is_late()) {
    exited.late_session = services_.new_id_within(session_.sandbox, id_prefix::process);
  }
  if (unreported) {
    co_await services_.entities.submit_together(session_.id, {*unreported, exited});
  } else if (ends_step()) {
    co_await services_.entities.submit(session_.sandbox,
                                       EndCommand{session_.id, session_.incarnation, exited}, {});
  } else {
    co_await report(exited);
  }
  if (exited.late_session) co_return;
  co_await runners_.deliver(session_.sandbox, session_.incarnation, [this](Guest& guest) {
    return guest.call(protocol::Forget{session_.name_in_guest()});
  });
}

Task<void> SessionRunner::erase_secrets() {
  if (!session_.command.has_secrets()) co_return;
  co_await services_.on_pool(
      [this, session = session_] { services_.secrets.erase(session.sandbox, session.id); });
}

Task<protocol::Run> SessionRunner::request_for(Sandbox sandbox) {
  protocol::Run request{.process = session_.name_in_guest(),
                        .offset = offset_in_guest(),
                        .keeps_late_output = true,
                        .follows_late_output = session_.is_late()};
  if (session_.phase != SessionPhase::starting) co_return request;

  const CommandSpec command = session_.command;
  request.argv = command.argv;
  request.user = command.user.value_or(sandbox.provision->user);
  request.cwd = command.cwd.value_or("");
  request.timeout_ms = command.timeout_ms.value_or(0);
  request.input_open = session_.input_open;
  request.as_envd = command.as_envd;
  if (command.has_secrets() || !sandbox.spec.env_names.empty()) {
    co_await services_.on_pool([&] {
      const SecretStore& secrets = services_.secrets;
      if (command.has_secrets()) request.env = secrets.get(sandbox.id, request.process);
      if (!sandbox.spec.env_names.empty()) request.env.merge(secrets.get(sandbox.id, sandbox.id));
    });
  }
  if (const auto given = request.env.extract(unmasked_argv_name)) {
    request.argv = Json::parse(given.mapped()).get<std::vector<std::string>>();
  }
  request.is_recorded = is_recorded(services_, sandbox);
  request.records_input = services_.tenants.settings_of(sandbox.tenant).records_input;
  for (const auto& [name, value] : request.env) request.masked.push_back(name);
  request.env.merge(placeholder_variables(sandbox));
  if (command.as_envd) request.env.merge(envd_variables(sandbox));
  if (command.shell) {
    // In a variable, so that listings of processes and the record show only the user's script.
    request.env["AIRLOCK_SHELL"] = embedded::kept_shell_script();
    request.env["AIRLOCK_SHELL_ENV"] = boost::join(command.env_names, " ");
    request.argv = {"bash", "-c", R"(eval "$AIRLOCK_SHELL"; eval "shift; $1")", *command.shell,
                    request.argv.at(0)};
  }
  if (command.terminal) {
    request.columns = command.terminal->columns;
    request.rows = command.terminal->rows;
    request.env.try_emplace("TERM", "xterm-256color");
  }
  co_return request;
}

Task<protocol::Exit> SessionRunner::store_output(ProcessStream& stream) {
  for (;;) {
    const std::uint64_t length = writer_->length();
    const ProcessProgress progress = co_await stream.next();
    if (!progress.chunks.empty()) {
      const Instant now = services_.runtime.clock.now();
      co_await services_.on_pool([&] {
        require_disk_room(services_.host_room());
        writer_->append(progress.chunks, now);
      });
      stream.acknowledge(offset_in_guest());
      publish_length();
    }
    if (progress.exit) co_return *progress.exit;
    const std::uint64_t taken = writer_->length() - length;
    if (taken >= bulk_output_bytes && taken < protocol::output_window_bytes / 4)
      co_await services_.runtime.clock.sleep(bulk_gathering_time);
  }
}

Task<void> SessionRunner::report_refusal(Error refusal) {
  if (refusal.code == Errc::link_lost) throw Failure(refusal);
  refusal.message = mask_passwords(refusal.message);
  if (session_.phase != SessionPhase::starting) {
    co_await report_end({.reason = Reason{"process_lost", refusal.message}});
  } else if (refusal.code == Errc::rate_limited) {
    co_await report(SessionDeferred{refusal});
  } else {
    co_await report(SessionFailed{refusal});
    co_await erase_secrets();
  }
}

Task<void> SessionRunner::report_end(ProcessEnd end) {
  co_await report(SessionExited{std::move(end), writer_->summary()});
}

Task<void> SessionRunner::report(SessionCommand outcome) {
  co_await services_.entities.submit(session_.id, std::move(outcome), {});
}

std::uint64_t SessionRunner::offset_in_guest() const {
  return (session_.inheritance ? session_.inheritance->offset : 0) + writer_->length();
}

void SessionRunner::publish_length() {
  output_length_ = writer_->length();
  services_.watchers.notify(session_.id);
  services_.note_change(session_.sandbox);
}

}  // namespace airlock
