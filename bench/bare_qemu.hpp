#pragma once

#include "bench/bare_vm.hpp"

namespace airlock::bench {

/// QEMU with nothing around it: no jail, network, checksum, sync or polling.
std::unique_ptr<BareVmm> make_bare_qemu(bool kvm);

}  // namespace airlock::bench
