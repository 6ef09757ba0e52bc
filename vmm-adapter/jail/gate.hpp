#pragma once

#include "vmm-adapter/process.hpp"
#include "vmm-adapter/vmm.hpp"

/// The one way out of a VMM's network namespace: two sockets that the server holds.
/// The process must have a namespace of its own. Calls may block, and start no program.
namespace airlock {

/// Has nftables there send all TCP and DNS to the gate's ports, unless it does already.
void redirect_to_gate(const Process& vmm);

/// The namespace must have its tap device.
GateSockets listen_at_gate(const Process& vmm);

}  // namespace airlock
