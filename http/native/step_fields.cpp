#include "http/native/step_fields.hpp"

namespace airlock::http::native {

StepChanges read_step_changes(const Field& body) {
  StepChanges changes;
  if (body["steps"]) changes.follows_work = body["steps"].boolean();
  const Field budget = body["step_budget"];
  if (budget["count"])
    changes.count_max = budget["count"].integer(StepPolicy::count_least, StepPolicy::count_most);
  if (budget["mib"]) changes.mib_max = budget["mib"].integer(1, INT32_MAX);
  return changes;
}

std::uint64_t read_step_number(const Field& field) { return field.integer(0, INT32_MAX); }

void add_step_fields(JsonObject& described, const Sandbox& sandbox) {
  if (!sandbox.spec.is_recorded) described.add("record", false);
  if (sandbox.ancestry && sandbox.ancestry->step)
    described.add("parent_step", sandbox.ancestry->step);
  const StepPolicy& policy = sandbox.spec.steps;
  if (policy == StepPolicy{} && sandbox.steps.ever_due == 0) return;
  const Json interval =
      policy.interval_ms > 0 ? Json(std::to_string(policy.interval_ms / 1000) + 's') : Json();
  described.add("steps", policy.follows_work)
      .add("step_budget", Json{{"count", policy.count_max}, {"mib", policy.mib_max}})
      .add("snapshot_interval", interval)
      .add("current_step", sandbox.steps.current)
      .add("previous_step", sandbox.steps.previous)
      .add("step_skipped", sandbox.steps.skipped_because);
}

}  // namespace airlock::http::native
