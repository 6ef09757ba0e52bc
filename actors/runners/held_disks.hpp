#pragma once

#include "events/log/data_directory.hpp"

/// A backup takes a sandbox's disk by a hard link. These functions keep a VM from changing the
/// linked file afterwards. Calls wait for the disk.
namespace airlock {

/// If a backup holds the folder's disk, gives the folder a copy of its own. Call it before a
/// process starts there.
void take_sole_hold_of_disk(const Path& folder);

/// If a process is still writing to the disk that `held` links to, freezes the process and replaces
/// `held` by a copy: the disk as a power cut would leave it. Only the directory's claimant may.
void detach_from_running_machine(const DataDirectory& data, const std::string& sandbox,
                                 const Path& held);

[[nodiscard]] bool is_frozen(const DataDirectory& data, const std::string& sandbox);

/// Resumes the VMs that a previous holder of the data directory left frozen.
void thaw_machines(const DataDirectory& data);

/// Whether a cluster's watchdog holds all VMs still. Only it may let them go on.
bool is_fenced(const DataDirectory& data);

}  // namespace airlock
