#pragma once

#include "vmm-adapter/process.hpp"
#include "vmm-adapter/vmm.hpp"

/// The gate is the only way out of a VMM's network namespace: sockets in it that the server holds.
/// The VMM must have its own namespace, with its tap device. Calls may block, and start no program.
namespace airlock {

/// Adds the routes and nftables rules that send all TCP and UDP to the gate. Idempotent.
void redirect_to_gate(const Process& vmm);

/// Opens the gate's sockets in the VMM's namespace.
EgressSockets listen_at_gate(const Process& vmm);

/// Throws if the host cannot make a gate. `trial` needs its own namespace, but no tap device.
void probe_gate(const Process& trial);

}  // namespace airlock
