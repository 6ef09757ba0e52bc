#include "service/templates/build_sandbox.hpp"

#include <fmt/core.h>

#include "actors/runners/runners.hpp"
#include "images/catalog/template_catalog.hpp"
#include "service/host/disk_use_requests.hpp"
#include "service/internals.hpp"
#include "service/sandboxes/output_follower.hpp"

namespace airlock {
namespace {

constexpr std::chrono::hours step_time_max{1};
constexpr std::size_t transfer_bytes = 128 * 1024;

Error step_took_too_long() { return {Errc::operation_failed, "it took more than an hour"}; }

/// Why a step's command failed. Empty if it succeeded.
std::string step_failure(const Session& session) {
  const ProcessEnd end = session.end.value_or(ProcessEnd{});
  if (end.status == ExitStatus::exited && end.exit_code == 0) return "";
  if (end.status == ExitStatus::timed_out) return step_took_too_long().message;
  std::string message = end.signal ? fmt::format("signal {} ended the command", *end.signal)
                                   : fmt::format("the command exited with {}", end.exit_code);
  if (end.reason) message += " (" + end.reason->message + ')';
  return message;
}

Task<void> await_commands(RequestContext context, std::string sandbox) {
  const Path output = context.services.data.output(sandbox, "");
  for (const std::string& id :
       co_await context.services.on_pool([&] { return list_folder(output); })) {
    if (is_session_id(id)) co_await context.sessions.progress_beyond(id, UINT64_MAX);
  }
}

}  // namespace

Task<void> send_whole_file(Runtime runtime, Path file, ByteStream& to) {
  const File content = co_await blocking(runtime.pool, [&] { return File(file, O_RDONLY); });
  for (std::uint64_t offset = 0;; offset += transfer_bytes) {
    std::string part =
        co_await blocking(runtime.pool, [&] { return content.read_at(offset, transfer_bytes); });
    if (part.empty()) co_return;
    co_await to.write(std::move(part));
  }
}

BuildSandbox::BuildSandbox(const RequestContext& context, std::string tenant, std::string build)
    : context_(context),
      tenant_(std::move(tenant)),
      caller_{builder_tenant, {.request_id = std::move(build)}} {}

Task<std::vector<Sandbox>> BuildSandbox::list_all(RequestContext context) {
  std::vector<Sandbox> all;
  for (std::optional<std::string> after = ""; after;) {
    const Page<Sandbox> page = co_await context.sandboxes.list({builder_tenant}, {1000, *after});
    all.insert(all.end(), page.items.begin(), page.items.end());
    after = page.next;
  }
  co_return all;
}

Task<void> BuildSandbox::delete_all(RequestContext context,
                                    std::function<bool(const Sandbox&)> which, Duration timeout) {
  const Caller caller{builder_tenant};
  // Request every deletion before waiting for any, so that they run at the same time.
  std::vector<Accepted> deletions;
  for (const Sandbox& sandbox : co_await list_all(context)) {
    if (!which(sandbox)) continue;
    deletions.push_back(co_await context.sandboxes.request(caller, std::nullopt, sandbox.id,
                                                           {OperationKind::delete_sandbox}));
  }
  for (const Accepted& deletion : deletions) {
    co_await context.sandboxes.operation(caller, deletion.operation, timeout);
    co_await context.services.runtime.clock.finishes_within(
        timeout, await_commands(context, deletion.sandbox));
    co_await context.disk_use.purge(caller, deletion.sandbox);
  }
}

Task<void> BuildSandbox::create(SandboxSpec spec) {
  if (!spec.name) spec.name = caller_.cause.request_id;
  spec.builds_for = tenant_;
  spec.is_recorded = false;
  const Accepted accepted = co_await context_.sandboxes.create(caller_, std::nullopt, spec, {},
                                                               {.deletes_on_failure = true});
  id_ = accepted.sandbox;
  co_await context_.sandboxes.outcome(caller_, accepted);
}

Task<void> BuildSandbox::restart(std::string id, SandboxUpdated changes) {
  id_ = std::move(id);
  co_await context_.sandboxes.update(caller_, std::nullopt, id_, std::move(changes));
  co_await carry_out(OperationKind::start_sandbox);
}

Task<void> BuildSandbox::stop() { return carry_out(OperationKind::stop_sandbox); }

Task<void> BuildSandbox::remove() {
  return delete_all(
      context_, [id = id_](const Sandbox& one) { return one.id == id; }, step_time_max);
}

Task<void> BuildSandbox::carry_out(OperationKind kind) {
  const SandboxRequests& sandboxes = context_.sandboxes;
  co_await sandboxes.outcome(caller_,
                             co_await sandboxes.request(caller_, std::nullopt, id_, {kind}));
}

void BuildSandbox::open_network_to(std::vector<Destination> registries) const {
  if (SandboxRunner* runner = context_.runners.sandbox_runner(id_))
    runner->open_network_to(std::move(registries));
}

Task<BuildSandbox::Grant> BuildSandbox::grant() {
  const GuestAccess access = co_await context_.runners.guest_of(id_);
  Grant grant{.placeholders = placeholder_variables(access.sandbox), .authority = authority()};
  co_await context_.runners.provide_trust(access, grant.trust);
  co_return grant;
}

std::string BuildSandbox::authority() const {
  SandboxRunner* runner = context_.runners.sandbox_runner(id_);
  return runner != nullptr && runner->trust() ? runner->trust()->certificate() : "";
}

Task<void> BuildSandbox::explaining_denials(Task<void> work, std::string advice) const {
  const std::uint64_t denials_before = traffic().denials;
  std::optional<Error> error = co_await error_from(std::move(work));
  if (!error) co_return;
  if (const Traffic after = traffic(); after.denials > denials_before) {
    if (advice.empty()) {
      advice = fmt::format(
          "Build with `--allow {}` (network_policy in the API), unless the server itself forbids "
          "that destination",
          after.last_denied_host);
    }
    error->message +=
        fmt::format("; the network policy denied access to {}. {}", after.last_denied_host, advice);
  }
  throw Failure(*error);
}

Task<void> BuildSandbox::run(CommandSpec command, Environment env, BuildLog& log, LogLevel level) {
  return explaining_denials(run_command(std::move(command), std::move(env), log, level));
}

Task<void> BuildSandbox::run_command(CommandSpec command, Environment env, BuildLog& log,
                                     LogLevel level) {
  command.timeout_ms = Duration(step_time_max).count();
  const Session session =
      co_await context_.sessions.create(caller_, std::nullopt, id_, command, env);
  OutputFollower output = context_.sessions.follow(
      co_await context_.sessions.start(caller_.cause, session.id, false), 0);
  std::string text;
  const auto take = [&](const OutputPage& page) {
    for (const StoredChunk& stored : page.chunks) text += stored.chunk.bytes;
  };
  for (;;) {
    const OutputFollower::Step step = co_await output.next(take);
    if (step == OutputFollower::Step::ended || step == OutputFollower::Step::revoked) break;
    if (step == OutputFollower::Step::caught_up) co_await output.wait();
    if (!text.empty()) co_await log.add_output(std::exchange(text, {}), level);
  }
  const std::string failure = step_failure(output.session());
  if (!failure.empty()) throw Failure(Errc::operation_failed, failure);
}

Traffic BuildSandbox::traffic() const {
  const SandboxRunner* runner = context_.runners.sandbox_runner(id_);
  return runner != nullptr ? runner->traffic().value_or(Traffic{}) : Traffic{};
}

Task<std::unique_ptr<GuestPipe>> BuildSandbox::open_tool(Json request) {
  co_await context_.sandboxes.use(caller_.cause, id_, Activity::access);
  const GuestAccess access = co_await context_.runners.guest_of(id_);
  if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
  co_return access.guest->open_pipe(protocol::tool_op, std::move(request));
}

Task<void> BuildSandbox::call_tool(Json request, std::optional<Path> input) {
  const Services& services = context_.services;
  const auto call = [&]() -> Task<void> {
    const std::unique_ptr<GuestPipe> pipe = co_await open_tool(request);
    if (input) co_await send_whole_file(services.runtime, *input, *pipe);
    co_await pipe->finish();
    co_await pipe->result();
  };
  co_await services.runtime.clock.within(step_time_max, call(), step_took_too_long());
}

Task<void> BuildSandbox::export_changes(Path archive) {
  const Runtime& runtime = context_.services.runtime;
  const auto call = [&]() -> Task<void> {
    const std::unique_ptr<GuestPipe> pipe =
        co_await open_tool({{"tool", "export_changes"}, {"authority", authority()}});
    co_await receive_file(runtime, [&] { return pipe->read(); }, archive);
    co_await pipe->result();
  };
  co_await runtime.clock.within(step_time_max, call(), step_took_too_long());
}

}  // namespace airlock
