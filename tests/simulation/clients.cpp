#include "tests/simulation/clients.hpp"

#include "service/sandboxes/guest_requests.hpp"
#include "service/sandboxes/step_requests.hpp"

namespace airlock::simulation {
namespace {

constexpr std::size_t sandboxes_enough = 4;
constexpr std::size_t requests_retried = 4;

Task<Accepted> connect_or_halt_on(const Core& core, Caller caller, std::string id, bool connects,
                                  ConnectRequest asked) {
  // E2B's API would not find one that has lost its disk with its node.
  if (const Sandbox now = co_await core.guests().find(id); now.exists() && !now.provision) {
    throw Failure(Errc::conflict, "it has no disk");
  }
  const std::optional<Accepted> accepted =
      co_await (connects ? core.sandboxes().connect(caller, id, asked)
                         : core.sandboxes().halt(caller, id, asked.keeps_memory));
  if (!accepted) throw Failure(Errc::conflict, "there is no operation to follow");
  co_return *accepted;
}

Task<Accepted> accepted_from(Task<Session> creation) {
  const Session session = co_await std::move(creation);
  co_return Accepted{session.sandbox, session.id};
}

}  // namespace

std::vector<Sandbox> Front::sandboxes() const {
  std::vector<Sandbox> found;
  for (const Views* one : views()) {
    for (const std::string& id : one->live_sandbox_ids()) found.push_back(one->find<Sandbox>(id));
  }
  return found;
}

std::vector<Snapshot> Front::snapshots() const {
  std::vector<Snapshot> found;
  for (const Views* one : views()) {
    std::ranges::copy(one->snapshots(tenant, {.limit = SIZE_MAX}).items, std::back_inserter(found));
  }
  return found;
}

const Views* Front::views_of(const std::string& sandbox) const {
  for (const Views* one : views()) {
    if (one->find<Sandbox>(sandbox).phase != SandboxPhase::absent) return one;
  }
  return nullptr;
}

Task<void> Clients::submit(const Core& core, Request& request) {
  world_.trace("send", request.key);
  const Accepted accepted =
      co_await request.send(core, {tenant, {"client", request.key}}, {request.key, ""});
  Answer& answer = request.answers[accepted.operation];
  answer.sandbox = accepted.sandbox;
  front_.call({.id = accepted.operation, .only_follows = true},
              [this, made = accepted.operation, &answer](const Core& owner) {
                return follow(owner, made, answer);
              });
}

Task<void> Clients::follow(const Core& core, std::string made, Answer& answer) {
  world_.trace("follow", made);
  if (made.starts_with(id_prefix::operation)) {
    const Operation operation = co_await core.sandboxes().operation({tenant}, made, 10min);
    if (operation.ended()) answer.outcome = operation.phase;
    co_return;
  }
  SessionProgress progress = co_await core.sessions().start({}, made, false);
  guest_calls.type(progress.session);
  // A command can rest in a sleeping sandbox for ever, so only its first output is waited for.
  const auto read = [&]() -> Task<void> {
    progress = co_await core.sessions().progress_beyond(made, answer.output_seen);
  };
  co_await core.runtime().clock.finishes_within(1min, read());
  answer.output_seen = std::max(answer.output_seen, progress.output_length);
}

void Clients::send_again(Request& request) {
  front_.call(request.route, [this, &request](const Core& core) { return submit(core, request); });
}

const Request& Clients::send(Route route, decltype(Request::send) sender) {
  const std::string key = "req_" + std::to_string(requests.size());
  if (route.creates) route.key = key;
  send_again(requests.emplace_back(Request{key, std::move(route), std::move(sender)}));
  return requests.back();
}

void Clients::retry() {
  if (world_.dice.one_in(2)) guest_calls.retry();
  if (requests.empty()) return;
  const std::size_t age = world_.dice.below(std::min(requests.size(), requests_retried));
  send_again(requests[requests.size() - 1 - age]);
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

void Clients::create_at_random(std::optional<std::string> snapshot) {
  SandboxSpec spec{.template_reference = default_template, .policy = random_policy()};
  if (world_.dice.one_in(4)) {
    using enum IdleAction;
    spec.lifetime = {world_.pick({0, 3000, 30000}), world_.pick({suspend, stop, remove}),
                     world_.pick({5000, 500'000})};
  }
  create(spec, std::move(snapshot));
}

const Request& Clients::create(const SandboxSpec& spec, std::optional<std::string> snapshot) {
  const Environment env = world_.dice.one_in(3) ? Environment{{"SHARED", "1"}} : Environment{};
  const Route route{.id = snapshot.value_or(""), .creates = true};
  CreateOptions options{.snapshot = snapshot, .deletes_on_failure = world_.dice.one_in(2)};
  if (world_.dice.one_in(2))
    options.steps = {.follows_work = true, .count_max = world_.pick({0, 200})};
  return send(route, [=](const Core& server, Caller caller, Idempotency key) {
    return server.sandboxes().create(caller, key, spec, env, options);
  });
}

const Request& Clients::run_command(const Sandbox& sandbox, int pace_ms) {
  CommandSpec command{.argv = {std::to_string(world_.dice.below(40)), std::to_string(pace_ms)},
                      .accepts_input = true};
  std::ranges::copy(sandbox.spec.env_names, std::back_inserter(command.argv));
  Environment env;
  if (world_.dice.one_in(3)) env[command.argv.emplace_back("OWN")] = "1";
  const auto start = world_.dice.one_in(2) ? std::optional(SessionStart{}) : std::nullopt;
  return send(
      {sandbox.id}, [=, id = sandbox.id](const Core& server, Caller caller, Idempotency key) {
        return accepted_from(
            server.sessions().create(caller, key, id, command, env, SessionKind::process, start));
      });
}

void Clients::operate(const std::string& sandbox, const OperationRequest& asked) {
  const bool wakes =
      asked.kind == OperationKind::wake_sandbox || asked.kind == OperationKind::start_sandbox;
  send({.id = sandbox, .needs_room = wakes},
       [=](const Core& server, Caller caller, Idempotency key) {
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
  if (sandbox.steps.next_number > 0 && world_.dice.one_in(3)) {
    return {.kind = world_.pick({rollback_sandbox, rollback_sandbox, fork_sandbox}),
            .children = 1,
            .restart = true,
            .step = world_.dice.below(sandbox.steps.next_number),
            .keeps_present = !world_.dice.one_in(4),
            .disk_only = world_.dice.one_in(6)};
  }
  return {.kind = world_.pick({pause_sandbox, resume_sandbox, suspend_sandbox, suspend_sandbox,
                               restore_sandbox, wake_sandbox, stop_sandbox, kill_sandbox,
                               start_sandbox, checkpoint_sandbox, checkpoint_sandbox,
                               checkpoint_sandbox, fork_sandbox, delete_sandbox}),
          .children = world_.pick({1, 2}),
          .deletes_failed_children = world_.dice.one_in(2)};
}

// Neither takes an idempotency key, so a repeat would be a request of its own.
void Clients::connect_or_halt(const Sandbox& sandbox) {
  const bool connects = !is_running(sandbox) || world_.dice.one_in(4);
  const ConnectRequest asked{world_.pick<Duration>({3s, 10min}), {}, !world_.dice.one_in(3)};
  send({.id = sandbox.id, .needs_room = connects},
       [=, id = sandbox.id, is_sent = std::make_shared<bool>()](const Core& core, Caller caller,
                                                                const Idempotency& /*key*/) {
         if (std::exchange(*is_sent, true)) throw Failure(Errc::conflict, "it has been sent");
         return connect_or_halt_on(core, std::move(caller), id, connects, asked);
       });
}

void Clients::remove(const Snapshot& snapshot) {
  front_.call({snapshot.id}, [snapshot](const Core& core) {
    return core.snapshots().remove({tenant}, snapshot.sandbox, snapshot.id);
  });
}

void Clients::tend_steps(const Sandbox& sandbox) {
  if (sandbox.steps.kept.empty() || world_.dice.one_in(3)) {
    const auto interval = world_.pick<Duration>({0s, 100s, 100s});
    send({sandbox.id},
         [id = sandbox.id, interval](const Core& core, Caller caller, Idempotency key) {
           return core.sandboxes().set_snapshot_interval(caller, key, id, interval);
         });
    return;
  }
  const StepPinned pin{world_.dice.below(sandbox.steps.next_number), !world_.dice.one_in(3)};
  front_.call({sandbox.id},
              [id = sandbox.id, pin, removes = world_.dice.one_in(3)](const Core& core) {
                return removes ? core.steps().remove({tenant}, id, pin.step)
                               : discard(core.steps().pin({tenant}, id, pin));
              });
}

void Clients::send_new() {
  testing::Dice& dice = world_.dice;
  const std::vector<Sandbox> sandboxes = front_.sandboxes();
  if (sandboxes.empty() || (sandboxes.size() < sandboxes_enough && dice.one_in(create_rarity))) {
    return create_at_random({});
  }
  if (dice.one_in(8)) {
    if (const std::vector<Snapshot> snapshots = front_.snapshots(); !snapshots.empty()) {
      const Snapshot& snapshot = snapshots[dice.below(snapshots.size())];
      return dice.one_in(2) ? create_at_random(snapshot.id) : remove(snapshot);
    }
  }
  const Sandbox& sandbox = sandboxes[dice.below(sandboxes.size())];
  // These go with the other request, so that they are in flight when it is carried out.
  if (dice.one_in(5)) guest_calls.append(sandbox);
  if (dice.one_in(2)) guest_calls.type(sandbox);
  if (dice.one_in(10)) tend_steps(sandbox);
  if (dice.one_in(3)) {
    run_command(sandbox, world_.pick({1, 200, 10000}));
  } else if (is_visible(sandbox) && dice.one_in(6)) {
    connect_or_halt(sandbox);
  } else if (!dice.one_in(16)) {
    operate(sandbox.id, random_operation(sandbox));
  } else {
    send({sandbox.id}, [id = sandbox.id, policy = random_policy()](const Core& core, Caller caller,
                                                                   Idempotency key) {
      return core.sandboxes().update(caller, key, id, {.policy = policy});
    });
  }
}

void Clients::delete_everything() {
  for (const Sandbox& sandbox : front_.sandboxes()) {
    operate(sandbox.id, {OperationKind::delete_sandbox});
  }
  for (const Snapshot& snapshot : front_.snapshots()) remove(snapshot);
}

}  // namespace airlock::simulation
