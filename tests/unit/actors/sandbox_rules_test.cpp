#include "actors/rules/sandbox_rules.hpp"

#include <sstream>
#include "tests/support/catch.hpp"

#include "actors/rules/operation_rules.hpp"
#include "events/idle_deadlines.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

/// The sandbox's facts, then what each other entity is told; or the refusal's code.
std::string outcome_of(Result<Decision<Sandbox>> decided) {
  if (const Error* refusal = decided.error()) return name_of(refusal->code);
  std::string text = types_of(decided.value().facts);
  for (const Delegation& delegation : decided.value().delegations) {
    text +=
        "; " + delegation.id + ": " +
        std::visit([](const auto& commands) { return types_of(commands); }, delegation.commands);
  }
  return text;
}

/// A word is a report on the step in progress, or an action, whose operation gets that name.
SandboxCommand command_for(const Sandbox& sandbox, const std::string& word) {
  if (word == "create") return CreateSandbox{{"ours", {}, "first"}, word};
  if (word == "create_e2b")
    return CreateSandbox{
        {"ours", {.lifetime = {.timeout_ms = 1000}}, "first"}, "create", "cleanup"};
  if (word == "connect") return ConnectSandbox{word, "second", std::chrono::hours(1)};
  if (word == "reboot")
    return ConnectSandbox{word, "second", std::chrono::hours(1), {.vcpu = 2}, false};
  if (word == "resize") return ConnectSandbox{word, "second", std::chrono::hours(1), {.vcpu = 2}};
  if (word == "halt") return HaltSandbox{word};
  if (word == "command") return AdmitSession{"proc", {}, "wake"};
  if (word == "done") return ReportDone{sandbox.step, Provision{}};
  if (word == "stale") return ReportDone{sandbox.step - 1, Provision{}};
  if (word == "abandoned") return ReportAbandoned{sandbox.step};
  if (word == "died") return ReportDeath{sandbox.step, {"vmm_exited", ""}};
  if (word == "lost") return ReportDeath{sandbox.step, {"vm_lost", ""}};
  if (word == "revive") return Revive{"wake"};
  if (word == "shutdown")
    return RequestOperation{{word, OperationKind::suspend_sandbox, Requester::server_shutdown}};
  if (word == "wakeable") return UpdateSandbox{word, {.policy = IdlePolicy{{Activity::command}}}};
  return RequestOperation{{.operation = word,
                           .kind = Json(word + "_sandbox").get<OperationKind>(),
                           .incarnation = "second",
                           .snapshot = word == "checkpoint" || word == "rollback" ? "snap" : ""}};
}

Sandbox sandbox_after(const std::string& script, Sandbox sandbox = {.id = "sbx_1"},
                      Duration step = {}) {
  Instant now = some_time;
  std::istringstream words(script);
  for (std::string word; words >> word;) {
    now += step;
    Result<Decision<Sandbox>> decided = decide(sandbox, command_for(sandbox, word), now);
    for (const Sandbox::Fact& fact : decided.value().facts) evolve(sandbox, fact, now);
  }
  return sandbox;
}

TEST_CASE("a sandbox's rules") {
  const auto [given, when, then] = GENERATE(Catch::Generators::table<std::string, std::string,
                                                                     std::string>(
      {{"", "create", "created operation_queued; create: created claimed"},
       {"create", "create", "conflict"},
       {"create", "done", "provisioned state_reached operation_settled; create: completed"},
       {"create", "abandoned", "state_reached operation_settled; create: failed"},
       {"create done", "done", ""},
       {"create done", "died", "state_reached"},
       {"create", "pause", "operation_queued; pause: created"},
       {"create pause", "done",
        "provisioned state_reached operation_settled transition_began; create: completed; pause: "
        "claimed"},
       {"create pause done", "stale", ""},
       {"create done", "wake",
        "operation_queued operation_settled; wake: created claimed completed"},
       {"create done stop done", "wake",
        "operation_queued operation_settled; wake: created claimed failed"},
       {"create done", "rollback",
        "operation_queued operation_settled; rollback: created claimed failed"},
       {"", "delete", "not_found"},
       {"create", "delete",
        "transition_began operation_settled operation_queued; create: canceled; delete: created "
        "claimed"},
       {"create delete", "stale", ""},
       {"create delete", "pause",
        "operation_queued operation_settled; pause: created claimed failed"},
       {"create delete done", "delete", "not_found"},
       {"create", "command", "; proc: created"},
       {"create abandoned", "command", "conflict"},
       {"create done suspend done", "command", "conflict"},
       {"create done suspend wake", "command", "; proc: created"},
       {"create done wakeable suspend done", "command",
        "operation_queued transition_began; wake: created claimed; proc: created"},
       {"create done wakeable stop done", "command", "conflict"},
       {"create done delete", "command", "conflict"},
       {"create delete done", "command", "not_found"},
       {"create_e2b", "abandoned",
        "state_reached operation_settled transition_began operation_queued; create: failed; "
        "cleanup: created claimed"},
       {"create_e2b", "died",
        "state_reached operation_settled transition_began operation_queued; create: failed; "
        "cleanup: created claimed"},
       {"create_e2b done", "died", "state_reached"},
       {"create_e2b", "connect", "not_found"},
       {"create_e2b done", "connect", "timeout_set"},
       {"create_e2b done halt done connect", "done",
        "provisioned state_reached timeout_set operation_settled; connect: completed"},
       {"create done halt done connect", "done",
        "provisioned state_reached operation_settled; connect: completed"},
       {"create done halt done", "resize", "failed_precondition"},
       {"create done halt done", "reboot",
        "updated operation_queued transition_began; reboot: created claimed"},
       {"create done halt done", "halt", "conflict"},
       {"create_e2b done died", "halt", "retention_set"}}));
  CAPTURE(given, when);
  const Sandbox sandbox = sandbox_after(given);
  CHECK(outcome_of(decide(sandbox, command_for(sandbox, when), some_time)) == then);
}

TEST_CASE("where operations leave a running sandbox, and what becomes of its processes") {
  const auto [script, state, end] =
      GENERATE(Catch::Generators::table<std::string, std::string, std::string>(
          {{"pause done", "paused", ""},
           {"pause done suspend done wake done", "running", ""},
           {"suspend abandoned", "running", ""},
           {"suspend done wake abandoned", "suspended", ""},
           {"suspend died", "failed", "vmm_exited"},
           {"lost", "stopped", "vm_lost"},
           {"died start done", "running", "vmm_exited"},
           {"stop abandoned", "running", ""},
           {"pause done stop abandoned", "paused", ""},
           {"stop start done done", "running", "sandbox_stopped"},
           {"pause done checkpoint done", "paused", ""},
           {"checkpoint done rollback abandoned", "running", ""},
           {"checkpoint done rollback done", "suspended", "rolled_back"},
           {"shutdown done revive done", "running", ""},
           {"shutdown revive done done", "running", ""},
           {"pause done shutdown done revive", "suspended", ""},
           {"pause done shutdown done resume done", "running", ""},
           {"suspend done revive", "suspended", ""},
           {"shutdown done revive abandoned revive", "suspended", ""},
           {"halt done connect done", "running", ""},
           {"halt done reboot done done", "running", "sandbox_stopped"},
           {"halt done wake reboot done done done", "running", "sandbox_stopped"},
           {"halt done reboot abandoned", "suspended", ""},
           {"died connect done", "running", "vmm_exited"},
           {"suspend delete done", "deleted", "sandbox_deleted"}}));
  CAPTURE(script);
  const Sandbox sandbox = sandbox_after("create done " + script);
  CHECK(name_of(sandbox.phase) == state);
  CHECK(sandbox.operations.empty());
  CHECK(end_of_incarnation(sandbox, "first").value_or(Reason{}).code == end);
}

TEST_CASE("a create that is cleaned up keeps the reason why it failed") {
  const Sandbox sandbox = sandbox_after("create_e2b died done");
  CHECK(sandbox.phase == SandboxPhase::deleted);
  CHECK(sandbox.reason.value().code == "vmm_exited");
}

TEST_CASE("commands outlive the start of a stop, which may fail, but not that of a kill") {
  CHECK_FALSE(end_of_incarnation(sandbox_after("create done stop"), "first").has_value());
  CHECK(end_of_incarnation(sandbox_after("create done kill"), "first").has_value());
}

TEST_CASE("a guest's work puts off the default stage, and no stage that counts access alone") {
  using namespace std::chrono_literals;
  Sandbox sandbox = sandbox_after("create done");
  const auto outcome = [&](std::optional<Instant> busy_at) {
    return outcome_of(decide(sandbox, ApplyIdlePolicy{"idle", busy_at}, some_time + 7h));
  };
  const std::string suspends = "operation_queued transition_began; idle: created claimed";
  CHECK(outcome(std::nullopt).empty());
  CHECK(outcome(Instant()) == suspends);
  CHECK(outcome(some_time + 30min) == "used " + suspends);
  CHECK(outcome(some_time + 2h) == "used");
  evolve(sandbox, SandboxUsed{.busy_at = some_time + 2h}, some_time + 7h);
  CHECK(idle_deadline(sandbox) == some_time + 8h);
  sandbox.spec.policy.stages[0].spares_busy = false;
  CHECK(outcome(std::nullopt) == suspends);
}

TEST_CASE("a restart of the server moves no idle deadline") {
  Sandbox sandbox = sandbox_after("create done shutdown done revive");
  const Instant later = some_time + std::chrono::hours(1);
  Result<Decision<Sandbox>> woken = decide(sandbox, ReportDone{sandbox.step}, later);
  for (const Sandbox::Fact& fact : woken.value().facts) evolve(sandbox, fact, later);
  CHECK(sandbox.phase == SandboxPhase::running);
  CHECK_FALSE(sandbox.reason.has_value());
  CHECK(idle_deadline(sandbox) == some_time + std::chrono::hours(6));
}

TEST_CASE("a fork that is cut short names its children") {
  Sandbox sandbox = sandbox_after("create done fork");
  sandbox.operations.front().children = {"sbx_2", "sbx_3"};
  Result<Decision<Sandbox>> deleted = decide(sandbox, command_for(sandbox, "delete"), some_time);
  const auto& told =
      std::get<std::vector<OperationCommand>>(deleted.value().delegations[0].commands);
  CHECK(std::get<OperationCanceled>(told.back()).error.details.back() ==
        Detail{"children", "sbx_2 sbx_3"});
}

TEST_CASE("an idle stage never comes early, although not every use is recorded") {
  using namespace std::chrono_literals;
  Sandbox sandbox = sandbox_after("create done");
  sandbox.spec.policy.stages = {{Activity::access, 100'000, IdleAction::pause},
                                {Activity::command, 200'000, IdleAction::remove}};
  CHECK_FALSE(is_worth_recording(sandbox, Activity::access, some_time + 1s));
  CHECK(is_worth_recording(sandbox, Activity::access, some_time + 1001ms));
  CHECK(idle_deadline(sandbox) == some_time + 100s);
  CHECK_FALSE(idle_action_due(sandbox, some_time + 100999ms).has_value());
  CHECK(idle_action_due(sandbox, some_time + 101s).value().kind == OperationKind::pause_sandbox);
  CHECK(idle_action_due(sandbox, some_time + 201s).value().kind == OperationKind::delete_sandbox);
  sandbox.phase = SandboxPhase::suspended;
  CHECK(idle_deadline(sandbox) == some_time + 200s);
}

TEST_CASE("a timeout counts only while a sandbox runs, and its retention only while it does not") {
  using namespace std::chrono_literals;
  // One word happens each second.
  const auto [script, seconds, action] =
      GENERATE(Catch::Generators::table<std::string, int, IdleAction>(
          {{"done", 1 + 10, IdleAction::suspend},
           {"abandoned", 1 + 10, IdleAction::remove},
           {"done command checkpoint done", 1 + 10, IdleAction::suspend},
           {"done suspend abandoned", 1 + 10, IdleAction::suspend},
           {"done shutdown done revive done", 1 + 10, IdleAction::suspend},
           {"done died", 2 + 1000, IdleAction::remove},
           {"done suspend done", 3 + 1000, IdleAction::remove},
           {"done stop done", 3 + 1000, IdleAction::remove},
           {"done suspend done wake done", 5 + 300, IdleAction::suspend}}));
  CAPTURE(script);
  Sandbox sandbox = sandbox_after("create");
  sandbox.spec.lifetime = {10'000, IdleAction::suspend, 1'000'000};
  sandbox = sandbox_after(script, sandbox, 1s);
  CHECK(sandbox.deadline.value().at == some_time + std::chrono::seconds(seconds));
  CHECK(sandbox.deadline.value().action == action);
}

TEST_CASE("a timeout acts at its deadline, and connecting only puts that off") {
  using namespace std::chrono_literals;
  Sandbox sandbox = sandbox_after("create done");
  CHECK(outcome_of(decide(sandbox, SetTimeout{5s, true}, some_time)).empty());
  evolve(sandbox, TimeoutSet{10'000}, some_time);
  CHECK(outcome_of(decide(sandbox, SetTimeout{5s, true}, some_time)).empty());
  CHECK(outcome_of(decide(sandbox, SetTimeout{11s, true}, some_time)) == "timeout_set");
  CHECK(outcome_of(decide(sandbox, SetTimeout{5s}, some_time)) == "timeout_set");
  CHECK_FALSE(idle_action_due(sandbox, some_time + 9999ms).has_value());
  CHECK(idle_action_due(sandbox, some_time + 10s).value().by == Requester::timeout);
  CHECK(outcome_of(decide(sandbox_after("create done pause"), SetTimeout{5s}, some_time)) ==
        "conflict");
}

TEST_CASE("an operation is claimed once and ends once") {
  Operation operation{.id = "op_1"};
  const auto tell = [&](const OperationCommand& command) {
    const std::vector<Operation::Fact> facts = decide(operation, command, some_time).value().facts;
    for (const Operation::Fact& fact : facts) evolve(operation, fact, some_time);
    return types_of(facts);
  };
  CHECK(refusal_of([&] { return tell(OperationClaimed{}); }) == "not_found");
  CHECK(tell(OperationCreated{"ours", "sbx_1"}) == "created");
  CHECK(tell(OperationClaimed{}) == "claimed");
  CHECK(tell(OperationClaimed{}).empty());
  CHECK(tell(OperationFailed{}) == "failed");
  CHECK(tell(OperationCompleted{}).empty());
  CHECK(operation.phase == OperationPhase::failed);
}

}  // namespace
}  // namespace airlock::testing
