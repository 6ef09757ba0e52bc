#include "actors/rules/step_rules.hpp"

#include "base/crypto.hpp"
#include "events/ids.hpp"
#include "events/sandbox_status.hpp"

namespace airlock {
namespace {

constexpr std::size_t recent_steps_kept = 10;
constexpr std::size_t recent_steps_kept_when_short = 2;

/// Rules have no randomness, and an image's id need only be unique.
std::string id_of_next_image(const Sandbox& sandbox, Instant now) {
  const std::string digest = sha256(sandbox.id + std::to_string(sandbox.steps.ever_due));
  return make_id_within(sandbox.id, id_prefix::snapshot, now,
                        [&](std::size_t count) { return digest.substr(0, count); });
}

}  // namespace

void end_step(SandboxDraft& draft, StepCause cause) {
  const Sandbox& sandbox = draft.sandbox();
  const StepPolicy& policy = sandbox.spec.steps;
  const bool is_wanted = cause.trigger == StepTrigger::interval
                             ? policy.interval_ms > 0
                             : policy.follows_work || cause.trigger == StepTrigger::diff;
  const bool has_guest = holds_machine(sandbox) || sandbox.origin == SandboxPhase::suspended;
  if (!is_wanted || !has_guest || end_of_incarnation(sandbox, sandbox.incarnation)) return;
  draft.record(StepDue{id_of_next_image(sandbox, draft.now()), std::move(cause)});
}

void record_step(SandboxDraft& draft, const std::string& snapshot, StoredBytes bytes,
                 std::optional<std::uint64_t> paths_changed,
                 std::optional<std::uint64_t> next_entry) {
  const Sandbox& sandbox = draft.sandbox();
  const Steps& steps = sandbox.steps;
  const std::size_t count = steps.due_through(snapshot);
  Step step{steps.next_number,
            steps.current,
            snapshot,
            draft.now(),
            steps.unsaved,
            bytes,
            count == 0 && has_lost_memory(draft.sandbox())};
  step.paths_changed = paths_changed;
  const std::uint64_t first = sandbox.record.first_number_of(sandbox.incarnation);
  step.record_from = std::max(first, steps.kept.empty() ? 0 : steps.kept.back().record_until);
  step.record_until =
      std::max(step.record_from,
               first + next_entry.value_or(sandbox.record.next_entry_of(sandbox.incarnation)));
  for (std::size_t index = 0; index < count; ++index) {
    step.causes.add(steps.due[index].cause);
    if (steps.due[index].cause.trigger == StepTrigger::interval) step.is_periodic = true;
  }
  if (count == 0) step.causes.add({StepTrigger::rewind});
  draft.record(StepTaken{std::move(step)});
}

bool awaits_step(const Sandbox& sandbox) {
  if (sandbox.phase != SandboxPhase::running || sandbox.steps.awaited == 0) return false;
  // A guest that hangs would keep a step, and so these, waiting.
  return std::ranges::none_of(sandbox.operations, [](const OperationQueued& queued) {
    const bool discards =
        queued.kind == OperationKind::rollback_sandbox && queued.step && queued.undo.empty();
    return queued.kind == OperationKind::kill_sandbox || queued.reason || discards;
  });
}

bool is_source_of_operation(const Sandbox& sandbox, const std::string& image) {
  return std::ranges::any_of(sandbox.operations, [&](const OperationQueued& queued) {
    const std::optional<Snapshot> source = sandbox.source_of(queued);
    return source && source->id == image;
  });
}

void drop_image(SandboxDraft& draft, const std::string& image) {
  if (const Step* step = draft.sandbox().steps.with_image(image)) {
    draft.record(StepsDropped{{step->number}});
  } else {
    draft.record(SnapshotDeleted{image});
  }
}

void drop_unpinned_steps(SandboxDraft& draft) {
  StepsDropped dropped;
  for (const Step& step : draft.sandbox().steps.kept) {
    if (!step.pinned) dropped.steps.push_back(step.number);
  }
  if (!dropped.steps.empty()) draft.record(dropped);
}

const Step* step_to_thin(const Sandbox& sandbox, bool is_short_of_disk) {
  const std::size_t recent = is_short_of_disk ? recent_steps_kept_when_short : recent_steps_kept;
  const Steps& steps = sandbox.steps;
  const std::vector<Step>& kept = steps.kept;
  const Step* chosen = nullptr;
  double least = 0;
  for (std::size_t index = 1; index + recent < kept.size(); ++index) {
    const Step& step = kept[index];
    if (step.pinned || step.number == steps.current || step.number == steps.previous) continue;
    const auto gap = static_cast<double>(kept[index + 1].number - kept[index - 1].number);
    const double loss = gap / static_cast<double>(steps.next_number - step.number);
    if ((chosen != nullptr && loss >= least) || is_source_of_operation(sandbox, step.snapshot))
      continue;
    chosen = &step;
    least = loss;
  }
  return chosen;
}

Error no_such_step(const Sandbox& sandbox, std::uint64_t number) {
  const std::string name = "step " + std::to_string(number);
  if (number < sandbox.steps.next_number)
    return {Errc::not_found, name + " is no longer kept; pin the steps that you need"};
  const bool is_off = sandbox.steps.next_number == 0 && !sandbox.spec.steps.follows_work;
  return {Errc::not_found, "the sandbox has no " + name + (is_off ? ", since steps are off" : "")};
}

}  // namespace airlock
