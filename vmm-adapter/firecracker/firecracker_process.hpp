#pragma once

#include "vmm-adapter/firecracker/install.hpp"
#include "vmm-adapter/jail/jail.hpp"

/// Puts a Firecracker into a jail, and gives it a machine's folder. Calls block.
namespace airlock {

struct FirecrackerProcess {
  Process process;
  Descriptor console;  ///< The server's end.
};

/// It may not listen yet.
FirecrackerProcess start_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                     const Path& folder, MachineLifetime lifetime);

/// Starts one with no guest in the new folder `spare`, and waits until it listens and its network
/// is ready. It dies with the server. `install` must have a jailer.
FirecrackerProcess start_spare_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                           const Path& spare);

/// Leaves `folder` as start_firecracker() would, with the process of `spare`, which is removed.
/// Both must be on one filesystem.
void hand_over_firecracker(const Jail& jail, const Path& spare, const Process& process,
                           const Path& folder, MachineLifetime lifetime);

/// Ends the process of `spare`, if it has one, and removes the folder.
void discard_spare_firecracker(const Jail& jail, const Path& spare);

}  // namespace airlock
