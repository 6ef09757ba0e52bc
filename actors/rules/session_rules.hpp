#pragma once

#include "actors/rules/decision.hpp"

namespace airlock {

/// A command starts at most once, and ends once. Late or repeated reports change nothing.
Result<Decision<Session>> decide(const Session& session, const SessionCommand& command,
                                 Instant now);

}  // namespace airlock
