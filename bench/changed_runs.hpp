#pragma once

#include "vmm-adapter/process.hpp"

/// A bare QEMU's memory at rest, with no store: the flat file that it maps, and a file of the runs
/// of pages that differ. Nothing is checked or synced.
namespace airlock::bench {

/// Whether the process maps the folder's flat memory privately.
bool maps_privately(const Process& qemu, const Path& folder);
void write_changed_runs(const Process& qemu, const Path& folder);

/// If the runs are so many that clones should share them, merges them into a new flat file.
void merge_many_runs(const Path& folder);

}  // namespace airlock::bench
