#pragma once

#include "actors/rules/sandbox_draft.hpp"

/// When a step is due, what it becomes, and which steps may go.
namespace airlock {

inline constexpr std::size_t pinned_steps_max = 100;

/// Makes a step due, if the sandbox's policy wants one for this cause and it has a guest.
void end_step(SandboxDraft& draft, StepCause cause);

/// Records the stored image `snapshot` as the next step. It is due, or else a rewind has taken it.
void record_step(SandboxDraft& draft, const std::string& snapshot, StoredBytes bytes,
                 std::optional<std::uint64_t> paths_changed = {},
                 std::optional<std::uint64_t> next_entry = {});

/// Whether the next operation must wait, since a step was due before it was asked for.
bool awaits_step(const Sandbox& sandbox);

/// Whether an unfinished operation starts from the image.
bool is_source_of_operation(const Sandbox& sandbox, const std::string& image);

/// Records that a snapshot or a step is gone.
void drop_image(SandboxDraft& draft, const std::string& image);
void drop_unpinned_steps(SandboxDraft& draft);

/// The step whose loss matters least, so that steps lie further apart the older they are. Null if
/// all are to stay: the first, the last ten, the current, the previous, and those pinned or in use.
/// When the tenant is short of disk, it is only the last two.
const Step* step_to_thin(const Sandbox& sandbox, bool is_short_of_disk = false);

Error no_such_step(const Sandbox& sandbox, std::uint64_t number);

}  // namespace airlock
