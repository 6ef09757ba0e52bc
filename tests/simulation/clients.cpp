#include "tests/simulation/clients.hpp"

namespace airlock::simulation {
namespace {

constexpr std::size_t sandboxes_enough = 4;

Task<Accepted> accepted_from(Task<Session> creation) {
  const Session session = co_await std::move(creation);
  co_return Accepted{session.sandbox, session.id};
}

Task<void> count_down_after(Task<void> task, const World& world, int& calls) {
  if (const auto error = co_await error_from(std::move(task)))
    world.trace("refused", error->message);
  --calls;
}

}  // namespace

void Clients::call(Task<void> task) {
  ++calls_in_flight;
  spawn(world_.runtime->io, count_down_after(std::move(task), world_, calls_in_flight));
}

Task<void> Clients::follow(const Core& core, Request& request) {
  world_.trace("send", request.key);
  const Caller caller{tenant, {"client", request.key}};
  const std::string made = (co_await request.send(core, caller, {request.key, ""})).operation;
  world_.require(request.made.empty() || request.made == made, "a key has one answer", made);
  request.made = made;
  if (made.starts_with(id_prefix::operation)) {
    const Operation operation = co_await core.sandboxes().operation(caller, made, 10min);
    if (operation.ended()) request.outcome = operation.phase;
    co_return;
  }
  SessionProgress progress = co_await core.sessions().start({}, made, false);
  // A command can rest in a sleeping sandbox for ever, so only its first output is waited for.
  const auto read = [&]() -> Task<void> {
    progress = co_await core.sessions().progress_beyond(made, request.output_seen);
  };
  co_await world_.finishes_within(1min, read());
  request.output_seen = std::max(request.output_seen, progress.output_length);
}

void Clients::send(const Core& core, decltype(Request::send) sender) {
  requests.push_back({"req_" + std::to_string(requests.size()), std::move(sender)});
  call(follow(core, requests.back()));
}

void Clients::retry(const Core& core) {
  if (requests.empty()) return;
  const std::size_t age = world_.dice.below(std::min<std::size_t>(requests.size(), 4));
  call(follow(core, requests[requests.size() - 1 - age]));
}

IdlePolicy Clients::random_policy() {
  using enum IdleAction;
  IdlePolicy policy;
  if (world_.dice.one_in(2)) policy.wake_on = {world_.pick({Activity::access, Activity::command})};
  while (world_.dice.one_in(3)) {
    policy.stages.push_back({Activity::access, world_.pick({1000, 5000, 30000}),
                             world_.pick({pause, suspend, suspend, stop, remove})});
  }
  return policy;
}

void Clients::create(const Core& core, std::optional<std::string> snapshot) {
  SandboxSpec spec{.template_reference = default_template, .policy = random_policy()};
  if (world_.dice.one_in(4)) {
    using enum IdleAction;
    spec.lifetime = {world_.pick({0, 3000, 30000}), world_.pick({suspend, stop, remove}),
                     world_.pick({5000, 500'000})};
  }
  const Environment env = world_.dice.one_in(3) ? Environment{{"SHARED", "1"}} : Environment{};
  send(core, [=](const Core& server, Caller caller, Idempotency key) {
    return server.sandboxes().create(caller, key, spec, env, snapshot);
  });
}

void Clients::run_command(const Core& core, const std::string& sandbox) {
  CommandSpec command{.argv = {std::to_string(world_.dice.below(40)),
                               std::to_string(world_.pick({1, 200, 10000}))}};
  Environment env;
  if (world_.dice.one_in(3)) env[command.argv.emplace_back("OWN")] = "1";
  const auto start = world_.dice.one_in(2) ? std::optional(SessionStart{}) : std::nullopt;
  send(core, [=](const Core& server, Caller caller, Idempotency key) {
    return accepted_from(
        server.sessions().create(caller, key, sandbox, command, env, SessionKind::process, start));
  });
}

void Clients::operate(const Core& core, const std::string& sandbox, const OperationRequest& asked) {
  send(core, [=](const Core& server, Caller caller, Idempotency key) {
    return server.sandboxes().request(caller, key, sandbox, asked);
  });
}

OperationRequest Clients::random_operation(const Sandbox& sandbox) {
  using enum OperationKind;
  // Left to chance alone, most sandboxes would soon be down and refuse everything.
  if (is_settled(sandbox.phase) && sandbox.phase != SandboxPhase::running &&
      world_.dice.one_in(2)) {
    const bool asleep = holds_machine(sandbox) || sandbox.phase == SandboxPhase::suspended;
    return {asleep ? wake_sandbox : start_sandbox};
  }
  if (!sandbox.snapshots.empty() && world_.dice.one_in(3)) {
    const Snapshot& target = sandbox.snapshots[world_.dice.below(sandbox.snapshots.size())];
    return {.kind = rollback_sandbox, .snapshot = target.id, .restart = world_.dice.one_in(2)};
  }
  return {
      world_.pick({pause_sandbox, resume_sandbox, suspend_sandbox, suspend_sandbox, restore_sandbox,
                   wake_sandbox, stop_sandbox, kill_sandbox, start_sandbox, checkpoint_sandbox,
                   checkpoint_sandbox, checkpoint_sandbox, fork_sandbox, delete_sandbox}),
      world_.pick({1, 2})};
}

void Clients::send_new(const Core& core) {
  testing::Dice& dice = world_.dice;
  const std::vector<std::string> ids = views_.live_sandbox_ids();
  if (ids.empty() || (ids.size() < sandboxes_enough && dice.one_in(12))) return create(core, {});
  if (dice.one_in(8)) {
    const std::vector<Snapshot> snapshots = views_.snapshots(tenant, {.limit = 3}).items;
    if (!snapshots.empty()) {
      const Snapshot& snapshot = snapshots[dice.below(snapshots.size())];
      if (dice.one_in(2)) return create(core, snapshot.id);
      return call(core.snapshots().remove({tenant}, snapshot.sandbox, snapshot.id));
    }
  }
  const std::string& id = ids[dice.below(ids.size())];
  if (dice.one_in(3)) return run_command(core, id);
  if (!dice.one_in(16)) return operate(core, id, random_operation(views_.find<Sandbox>(id)));
  send(core, [id, policy = random_policy()](const Core& server, Caller caller, Idempotency key) {
    return server.sandboxes().update(caller, key, id, {.policy = policy});
  });
}

void Clients::delete_everything(const Core& core) {
  for (const std::string& id : views_.live_sandbox_ids()) {
    operate(core, id, {OperationKind::delete_sandbox});
  }
  for (const Snapshot& snapshot : views_.snapshots(tenant, {.limit = SIZE_MAX}).items) {
    call(core.snapshots().remove({tenant}, snapshot.sandbox, snapshot.id));
  }
}

}  // namespace airlock::simulation
