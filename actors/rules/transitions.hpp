#pragma once

#include "actors/rules/sandbox_draft.hpp"
#include "actors/rules/sandbox_rules.hpp"

/// How a sandbox works through its queue of operations.
namespace airlock {

inline constexpr std::size_t snapshots_per_sandbox_max = 100;

/// Whether it is suspended only because of the server's shutdown or a move.
bool is_system_suspended(const Sandbox& sandbox);

/// Starts queued operations until one needs an effect, or none is left.
void advance(SandboxDraft& draft);

/// Each ends the transition in progress, and the operation that it served.
void complete_transition(SandboxDraft& draft, const ReportDone& report);
void abandon_transition(SandboxDraft& draft, const Error& error);
void record_death(SandboxDraft& draft, const Reason& reason);

}  // namespace airlock
