#pragma once

#include "events/sandbox.hpp"

namespace airlock {

/// The codes of what the server imposes: at a tenant's limit on disk, at its share of the host's
/// disk, and when the host's memory runs out.
inline constexpr std::string_view disk_limit = "disk_limit";
inline constexpr std::string_view disk_pressure = "disk_pressure";
inline constexpr std::string_view memory_pressure = "memory_pressure";

/// Whether no transition is in progress.
bool is_settled(SandboxPhase phase);
/// Whether no operation is unfinished. One can wait for a step while the phase is `running`.
bool has_settled(const Sandbox& sandbox);
/// Whether an operation of this kind begins as soon as a step has been taken.
bool waits_to_begin(const Sandbox& sandbox, OperationKind kind);

/// Whether the sandbox has a VMM process for sure, and so takes up room on the host.
bool holds_machine(const Sandbox& sandbox);

/// Whether it has no VM and no transition in progress, so that nothing touches its files.
bool is_at_rest(const Sandbox& sandbox);

/// Whether it runs, but for the moment that a fork or a checkpoint takes.
bool is_running(const Sandbox& sandbox);

/// Whether the sandbox runs, or will with no further request.
bool runs_or_will_run(const Sandbox& sandbox);

/// From the end of its create to the start of its delete. E2B's API knows no other sandboxes.
bool is_visible(const Sandbox& sandbox);

/// Whether making it run means a boot, since only its disk has been kept.
bool has_lost_memory(const Sandbox& sandbox);

/// Whether an operation that the server has imposed is unfinished.
bool has_imposed_operation(const Sandbox& sandbox);

/// Whether it is paused only until its tenant has room on the disk.
bool is_paused_for_disk(const Sandbox& sandbox);

/// Whether it is stopping in a way that fails, and changes nothing, unless its guest has synced.
bool stops_gracefully(const Sandbox& sandbox);

/// Why the processes of `incarnation` are gone for good, if they are.
std::optional<Reason> end_of_incarnation(const Sandbox& sandbox, const std::string& incarnation);

/// Null unless the port has been opened or closed by name.
const Exposure* exposure_of(const Sandbox& sandbox, int port);

/// The name of its template, or the digits of the snapshot that it was made from.
std::string template_id_of(const Sandbox& sandbox);

/// What programs written for E2B look for in their environment.
std::map<std::string, std::string> envd_variables(const Sandbox& sandbox);

/// The tenant that pays for the sandbox, and whose secrets it uses.
inline const std::string& served_tenant(const Sandbox& sandbox) {
  return sandbox.spec.builds_for ? *sandbox.spec.builds_for : sandbox.tenant;
}

/// The variables that hold the placeholders of its secrets.
Environment placeholder_variables(const Sandbox& sandbox);

Error no_such_sandbox(const std::string& id);

/// The refusal of work that needs the sandbox to be running.
Error sandbox_not_running(const Sandbox& sandbox);

}  // namespace airlock
