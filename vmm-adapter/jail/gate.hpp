#pragma once

#include "vmm-adapter/process.hpp"
#include "vmm-adapter/vmm.hpp"

/// The gate is the only way out of a VMM's network namespace: a TCP and a DNS socket in it that the
/// server holds. The VMM must have its own namespace. Calls may block, and start no program.
namespace airlock {

/// Adds nftables rules in the VMM's namespace that send all TCP and DNS to the gate. Idempotent.
void redirect_to_gate(const Process& vmm);

/// Opens the gate's sockets in the VMM's namespace, which must have its tap device.
EgressSockets listen_at_gate(const Process& vmm);

}  // namespace airlock
