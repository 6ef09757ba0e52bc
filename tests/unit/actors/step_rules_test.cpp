#include "actors/rules/step_rules.hpp"

#include "tests/support/catch.hpp"

#include "actors/rules/sandbox_rules.hpp"
#include "events/idle_deadlines.hpp"
#include "tests/support/helpers.hpp"

namespace airlock::testing {
namespace {

using StepNumbers = std::vector<std::uint64_t>;

/// A running sandbox with step 0.
struct SteppingSandbox {
  SteppingSandbox() {
    send(CreateSandbox{{"ours", {.steps = {true}}, "first"}, "create"});
    finish_phase();
    store_step();
  }

  void send(const SandboxCommand& command) {
    Result<Decision<Sandbox>> decided = decide(state, command, some_time);
    for (const Sandbox::Fact& fact : decided.value().facts) evolve(state, fact, some_time);
  }
  void finish_phase(std::optional<StoredBytes> stored = {}) {
    send(ReportDone{.step = state.step, .provision = Provision{}, .stored = stored});
  }
  void end_cell() { send(StepCause{StepTrigger::code_cell}); }
  void store_step(StoredBytes bytes = {}) {
    send(ReportStep{state.steps.due.back().snapshot, bytes});
  }
  void add_step(StoredBytes bytes = {}) {
    end_cell();
    store_step(bytes);
  }
  void ask_rewind(std::uint64_t step) {
    send(RequestOperation{{.operation = "rewind",
                           .kind = OperationKind::rollback_sandbox,
                           .incarnation = "next",
                           .restart = true,
                           .step = step,
                           .undo = "undo"}});
  }
  [[nodiscard]] StepNumbers numbers() const {
    StepNumbers all;
    for (const Step& step : state.steps.kept) all.push_back(step.number);
    return all;
  }

  Sandbox state{.id = "sbx_01900000-0000-7000-8000-000000000001"};
};

TEST_CASE("steps that are due together become one, which names its last causes") {
  SteppingSandbox sandbox;
  for (int count = 0; count < 11; ++count) sandbox.end_cell();
  sandbox.store_step();
  CHECK(sandbox.numbers() == StepNumbers{0, 1});
  CHECK(sandbox.state.steps.due.empty());
  CHECK(sandbox.state.steps.kept[1].causes.last.size() == 8);
  CHECK(sandbox.state.steps.kept[1].causes.others == 3);
}

TEST_CASE("the causes of a skipped step go to the next") {
  SteppingSandbox sandbox;
  sandbox.end_cell();
  sandbox.send(ReportStep{sandbox.state.steps.due[0].snapshot, {}, Reason{"disk_full", ""}});
  CHECK(sandbox.state.steps.skipped_because);
  sandbox.add_step();
  CHECK(sandbox.state.steps.kept.at(1).causes.last.size() == 2);
  CHECK_FALSE(sandbox.state.steps.skipped_because);
}

TEST_CASE("an operation waits for the step that was due before it, unless it is a kill") {
  const auto kind = GENERATE(OperationKind::suspend_sandbox, OperationKind::kill_sandbox);
  SteppingSandbox sandbox;
  sandbox.end_cell();
  sandbox.send(RequestOperation{{"asked", kind}});
  if (kind == OperationKind::kill_sandbox) {
    CHECK(sandbox.state.phase == SandboxPhase::stopping);
    return;
  }
  CHECK(sandbox.state.phase == SandboxPhase::running);
  sandbox.store_step();
  CHECK(sandbox.state.phase == SandboxPhase::suspending);
}

TEST_CASE("work that follows a waiting pause wakes the sandbox, and no timer adds to the queue") {
  SteppingSandbox sandbox;
  sandbox.send(UpdateSandbox{
      "update",
      {.policy = IdlePolicy{{Activity::command}, {{Activity::command, 1000, IdleAction::pause}}}}});
  REQUIRE(idle_check_time(sandbox.state, true));
  sandbox.end_cell();
  sandbox.send(RequestOperation{{"asked", OperationKind::pause_sandbox}});
  CHECK_FALSE(idle_check_time(sandbox.state, true));
  sandbox.send(AdmitSession{"proc", {}, "wake"});
  CHECK(sandbox.state.operations.back().kind == OperationKind::wake_sandbox);
}

TEST_CASE("a rewind keeps the present, and the next step branches off") {
  SteppingSandbox sandbox;
  sandbox.add_step();
  sandbox.ask_rewind(0);
  CHECK(public_phase(sandbox.state) == SandboxPhase::restoring);
  sandbox.finish_phase(StoredBytes{});
  sandbox.finish_phase();
  sandbox.finish_phase();
  REQUIRE(sandbox.state.phase == SandboxPhase::running);
  CHECK(sandbox.state.steps.current == 0U);
  CHECK(sandbox.state.steps.previous == 2U);
  sandbox.add_step();
  CHECK(sandbox.numbers() == StepNumbers{0, 1, 2, 3});
  CHECK(sandbox.state.steps.kept[2].parent == 1U);
  CHECK(sandbox.state.steps.kept[3].parent == 0U);
}

TEST_CASE("thinning spares the first, the last ten and the pinned, and leaves no wide gap") {
  SteppingSandbox sandbox;
  while (sandbox.state.steps.next_number < 1000) {
    sandbox.add_step();
    if (sandbox.state.steps.current == 7U) sandbox.send(StepPinned{7});
    if (sandbox.state.steps.kept.size() > 50)
      sandbox.send(ThinStep{step_to_thin(sandbox.state)->number});
  }
  const std::vector<Step>& kept = sandbox.state.steps.kept;
  REQUIRE(kept.size() == 50);
  CHECK(kept[0].number == 0);
  CHECK(kept[1].number == 7);
  CHECK(kept[40].number == 990);
  for (std::size_t index = 1; index < kept.size(); ++index) {
    CHECK(kept[index].parent == kept[index - 1].number);
    const std::uint64_t age = 1000 - kept[index - 1].number;
    CHECK(kept[index].number - kept[index - 1].number <= 1 + age / 3);
  }
}

TEST_CASE("a delete leaves only the pinned steps") {
  SteppingSandbox sandbox;
  sandbox.add_step();
  sandbox.add_step();
  sandbox.send(StepPinned{1});
  sandbox.send(RequestOperation{{"delete", OperationKind::delete_sandbox}});
  sandbox.finish_phase();
  CHECK(sandbox.numbers() == StepNumbers{1});
  CHECK_FALSE(sandbox.state.steps.kept[0].parent);
  CHECK(sandbox.state.images().at(0).is_listed());
}

}  // namespace
}  // namespace airlock::testing
