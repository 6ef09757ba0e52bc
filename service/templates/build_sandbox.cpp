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

BuildSandbox::BuildSandbox(const RequestContext& context, std::string build)
    : context_(context), caller_{builder_tenant, {.request_id = std::move(build)}} {}

Task<void> BuildSandbox::delete_all(RequestContext context, std::optional<std::string> build,
                                    Duration timeout) {
  const Caller caller{builder_tenant, {.request_id = build.value_or("")}};
  const Page<Sandbox> all = co_await context.sandboxes.list(caller, {.limit = 1000});
  // Request every deletion before waiting for any, so that they run at the same time.
  std::vector<Accepted> deletions;
  for (const Sandbox& sandbox : all.items) {
    if (build && sandbox.spec.name != build) continue;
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

Task<void> BuildSandbox::start(SandboxSpec spec) {
  spec.name = caller_.cause.request_id;
  const Accepted accepted = co_await context_.sandboxes.create(caller_, std::nullopt, spec, {});
  const Operation creation =
      co_await context_.sandboxes.operation(caller_, accepted.operation, step_time_max);
  if (creation.phase != OperationPhase::succeeded) {
    throw Failure(creation.error.value_or(step_took_too_long()));
  }
  id_ = accepted.sandbox;
  // Record the root's state now, so that no layer includes what the agent wrote at start-up.
  co_await call_tool({{"tool", "note_root"}});
  SandboxRunner* runner = context_.runners.sandbox_runner(id_);
  if (runner != nullptr && runner->trust()) authority_ = runner->trust()->certificate();
}

Task<void> BuildSandbox::run(CommandSpec command, Environment env, BuildLog& log, LogLevel level) {
  command.timeout_ms = Duration(step_time_max).count();
  const std::uint64_t denials_before = traffic().denials;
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
  std::string failure = step_failure(output.session());
  if (failure.empty()) co_return;
  if (const Traffic after = traffic(); after.denials > denials_before) {
    failure += fmt::format(
        "; the network policy denied access to {0}. Build with `--allow {0}` (network_policy in "
        "the API), unless the server itself forbids that destination",
        after.last_denied_host);
  }
  throw Failure(Errc::operation_failed, failure);
}

Traffic BuildSandbox::traffic() const {
  const SandboxRunner* runner = context_.runners.sandbox_runner(id_);
  return runner != nullptr ? runner->traffic().value_or(Traffic{}) : Traffic{};
}

Task<std::shared_ptr<Guest>> BuildSandbox::guest() {
  co_await context_.sandboxes.use(caller_.cause, id_, Activity::access);
  const GuestAccess access = co_await context_.runners.guest_of(id_);
  if (!access.guest) throw Failure(sandbox_not_running(access.sandbox));
  co_return access.guest;
}

Task<void> BuildSandbox::call_tool(Json request, std::optional<Path> input) {
  const Services& services = context_.services;
  const auto call = [&]() -> Task<void> {
    const std::shared_ptr<Guest> linked = co_await guest();
    const std::unique_ptr<GuestPipe> pipe = linked->open_pipe(protocol::tool_op, request);
    for (std::uint64_t offset = 0; input; offset += transfer_bytes) {
      std::string part = co_await services.on_pool(
          [&] { return File(*input, O_RDONLY).read_at(offset, transfer_bytes); });
      if (part.empty()) break;
      co_await pipe->write(std::move(part));
    }
    co_await pipe->finish();
    co_await pipe->result();
  };
  co_await services.runtime.clock.within(step_time_max, call(), step_took_too_long());
}

Task<void> BuildSandbox::export_changes(Path archive) {
  const Runtime& runtime = context_.services.runtime;
  const auto call = [&]() -> Task<void> {
    const std::shared_ptr<Guest> linked = co_await guest();
    const std::unique_ptr<GuestPipe> pipe = linked->open_pipe(
        protocol::tool_op, {{"tool", "export_changes"}, {"authority", authority_}});
    co_await receive_file(runtime, [&] { return pipe->read(); }, archive);
    co_await pipe->result();
  };
  co_await runtime.clock.within(step_time_max, call(), step_took_too_long());
}

}  // namespace airlock
