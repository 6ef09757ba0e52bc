#pragma once

#include "actors/rules/sandbox_draft.hpp"
#include "actors/rules/sandbox_rules.hpp"

/// How a sandbox works through its queue of operations.
namespace airlock {

inline constexpr std::size_t snapshots_per_sandbox_max = 100;

/// Whether it is suspended only because of the server's shutdown or a move.
bool is_system_suspended(const Sandbox& sandbox);
/// The refusal of what can be done again once a sandbox has settled.
inline Error in_transition() { return {Errc::conflict, "the sandbox is changing its state"}; }

/// Whether it stands still only for a move, and will run again by itself.
bool is_in_transit(const Sandbox& sandbox);

/// Starts queued operations until one needs an effect, or none is left.
void advance(SandboxDraft& draft);

/// Each ends the transition in progress, and the operation that it served.
void complete_transition(SandboxDraft& draft, const ReportDone& report);
void abandon_transition(SandboxDraft& draft, const Error& error);
void record_death(SandboxDraft& draft, const Reason& reason);

}  // namespace airlock
