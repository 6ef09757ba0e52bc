#pragma once

#include "actors/rules/decision.hpp"

namespace airlock {

/// An operation is made once, claimed at most once, and ends once.
Result<Decision<Operation>> decide(const Operation& operation, const OperationCommand& command,
                                   Instant now);

}  // namespace airlock
