#pragma once

#include "bench/bare_vm.hpp"

namespace airlock::bench {

/// The server's own driver and jail, which Firecracker needs for its tap device. Beyond the bare
/// VMM, a restore checks the device state's checksum, and a resume syncs one folder.
std::unique_ptr<BareVmm> make_jailed_vmm(std::unique_ptr<Vmm> vmm);

}  // namespace airlock::bench
