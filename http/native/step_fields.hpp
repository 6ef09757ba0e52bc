#pragma once

#include "base/json_text.hpp"
#include "events/sandbox.hpp"
#include "http/field.hpp"

/// The fields of a sandbox that are about its steps.
namespace airlock::http::native {

/// From `steps` and `step_budget`.
StepChanges read_step_changes(const Field& body);

std::uint64_t read_step_number(const Field& field);

/// Adds nothing for a sandbox that has never had to do with steps.
void add_step_fields(JsonObject& described, const Sandbox& sandbox);

}  // namespace airlock::http::native
