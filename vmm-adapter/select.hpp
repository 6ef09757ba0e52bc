#pragma once

#include "events/support/clock.hpp"
#include "vmm-adapter/vmm.hpp"

namespace airlock {

struct VmmChoice {
  Path program;
  Platform platform;
};

enum class MachineLifetime { with_server, beyond_server };

/// Settles `--vmm` and `--accel` against what the host has. It blocks, and throws what is missing.
/// With `tcg` it leaves /dev/kvm alone.
VmmChoice choose_vmm(const std::string& vmm, const std::string& accel);

std::unique_ptr<Vmm> make_vmm(const Runtime& runtime, const VmmChoice& choice,
                              MachineLifetime lifetime);

}  // namespace airlock
