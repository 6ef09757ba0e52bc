#pragma once

#include "events/sandbox_spec.hpp"

/// A step is a checkpoint that a sandbox takes by itself. docs/internals/steps.md has the design.
namespace airlock {

BOOST_DEFINE_ENUM_CLASS(StepTrigger, start, command, code_cell, files, interval, rewind, diff)

struct StepCause {
  StepTrigger trigger{};
  std::string subject;  ///< A command's session, or the first path of a change to files.
  bool operator==(const StepCause&) const = default;
};
BOOST_DESCRIBE_STRUCT(StepCause, (), (trigger, subject))

/// What has ended since the step before: the last few, and how many came before those.
struct StepCauses {
  std::vector<StepCause> last;
  std::uint64_t others = 0;

  void add(const StepCause& cause);
  void put_after(StepCauses earlier);
  bool operator==(const StepCauses&) const = default;
};
BOOST_DESCRIBE_STRUCT(StepCauses, (), (last, others))

/// Every event of a sandbox rewrites its steps, so one holds little.
struct Step {
  std::uint64_t number = 0;
  std::optional<std::uint64_t> parent;  ///< The nearest step that is kept of those it came from.
  std::string snapshot;                 ///< The id of its image.
  Instant taken_at;
  StepCauses causes;
  StoredBytes bytes;  ///< `own` is what it has beyond its parent.
  bool disk_only = false;
  bool is_periodic = false;
  bool pinned = false;
  std::optional<std::uint64_t> paths_changed;  ///< Since the step before it, as the guest reports.
  std::uint64_t record_from = 0;               ///< The number of its first entry in the record.
  std::uint64_t record_until = 0;
  bool operator==(const Step&) const = default;
};
BOOST_DESCRIBE_STRUCT(Step, (),
                      (number, parent, snapshot, taken_at, causes, bytes, disk_only, is_periodic,
                       pinned, paths_changed, record_from, record_until))

/// The intent: no new work reaches the guest until it has been copied. Steps that are due together
/// become one, with the last one's `snapshot`.
struct StepDue {
  static constexpr std::string_view type = "sandbox.step_due";
  std::string snapshot;
  StepCause cause;
};
BOOST_DESCRIBE_STRUCT(StepDue, (), (snapshot, cause))

struct StepTaken {
  static constexpr std::string_view type = "sandbox.step_taken";
  Step step;
};
BOOST_DESCRIBE_STRUCT(StepTaken, (), (step))

/// The steps that were due up to `snapshot` could not be taken. The next one has their causes.
struct StepSkipped {
  static constexpr std::string_view type = "sandbox.step_skipped";
  std::string snapshot;
  Reason reason;
};
BOOST_DESCRIBE_STRUCT(StepSkipped, (), (snapshot, reason))

struct StepPinned {
  static constexpr std::string_view type = "sandbox.step_pinned";
  std::uint64_t step = 0;
  bool pinned = true;
};
BOOST_DESCRIBE_STRUCT(StepPinned, (), (step, pinned))

struct StepsDropped {
  static constexpr std::string_view type = "sandbox.steps_dropped";
  std::vector<std::uint64_t> steps;
  /// The own bytes of their children from now on. One that is not here gets all its parent's.
  std::map<std::uint64_t, std::int64_t> heirs;
};
BOOST_DESCRIBE_STRUCT(StepsDropped, (), (steps, heirs))

struct StepPolicySet {
  static constexpr std::string_view type = "sandbox.step_policy_set";
  StepPolicy policy;
};
BOOST_DESCRIBE_STRUCT(StepPolicySet, (), (policy))

struct Steps {
  std::vector<Step> kept;  ///< By number.
  /// By the number of the first kept step that has each. Most sandboxes never get a second.
  std::map<std::uint64_t, Provision> provisions;
  std::optional<std::uint64_t> current;   ///< The step that the guest has gone on from.
  std::optional<std::uint64_t> previous;  ///< The current step before the last rollback.
  std::uint64_t next_number = 0;

  std::vector<StepDue> due;
  std::uint64_t ever_due = 0;
  std::uint64_t awaited = 0;  ///< How many of `due` were there when an operation was last queued.
  StepCauses unsaved;         ///< Of steps that were due and not taken.
  std::optional<Reason> skipped_because;  ///< Until a step is taken again.

  /// Null if there is no such step, or no longer.
  [[nodiscard]] const Step* numbered(std::optional<std::uint64_t> number) const;
  [[nodiscard]] const Step* with_image(std::string_view snapshot) const;
  /// How many of `due` there are up to the one with `snapshot`. 0 if it is not due.
  [[nodiscard]] std::size_t due_through(std::string_view snapshot) const;
  /// Whether it is the current step or an ancestor, and so on no branch that a rewind has left.
  [[nodiscard]] bool leads_to_current(std::uint64_t number) const;
  [[nodiscard]] const Provision& provision_of(const Step& step) const;

  void take(const Step& step, const Provision& provision);
  void skip(std::size_t count);
  void pin(const StepPinned& pinned);
  void drop(const StepsDropped& dropped);
  /// The guest has been rolled back to `snapshot`, which need not be a step's.
  void go_back_to(std::string_view snapshot);
};
BOOST_DESCRIBE_STRUCT(Steps, (),
                      (kept, provisions, current, previous, next_number, due, ever_due, awaited,
                       unsaved, skipped_because))

}  // namespace airlock
