#pragma once

#include "vmm-adapter/firecracker/install.hpp"
#include "vmm-adapter/jail/jail.hpp"

/// Starts Firecracker processes in jails, for a machine's folder or as spares. Calls block.
namespace airlock {

struct FirecrackerProcess {
  Process process;
  Descriptor console;  ///< The server's end of the console's FIFO.
};

/// Starts Firecracker for the machine in `folder`. Its API socket may not be listening yet.
FirecrackerProcess start_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                     const Path& folder, MachineLifetime lifetime);

/// Starts a Firecracker with no guest in the new folder `spare`, and waits until it listens and its
/// network is ready. It dies with the server. `install` must have a jailer.
FirecrackerProcess start_spare_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                           const Path& spare);

/// Moves the spare's process to `folder`, as if start_firecracker() had started it there, and
/// removes `spare`. Both folders must be on one filesystem.
void hand_over_firecracker(const Jail& jail, const Path& spare, const Process& process,
                           const Path& folder, MachineLifetime lifetime);

/// Ends the process of `spare`, if it has one, and removes the folder.
void discard_spare_firecracker(const Jail& jail, const Path& spare);

}  // namespace airlock
