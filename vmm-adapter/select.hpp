#pragma once

#include "vmm-adapter/driver.hpp"

namespace airlock {

struct VmmSettings {
  std::string vmm = "auto";
  std::string accel = "auto";
  std::string jail = "auto";
  std::string cgroup_parent;
  DiskLimits disk_limits;
  bool requires_isolation = false;
  int spare_jails = 4;  ///< For Firecracker under its jailer.
  /// A folder for this server only, on its sandboxes' filesystem. If empty, there are no spares.
  Path jails_folder;
  MachineLifetime lifetime = MachineLifetime::with_server;
};

/// Chooses VMM, accelerator and jail from the settings and what the host has. Blocks, and throws if
/// something required is missing. With `tcg` it never opens /dev/kvm.
std::unique_ptr<Vmm> make_vmm(const Runtime& runtime, const VmmSettings& settings);

/// The jail and the platform that make_vmm() would choose, for callers that only report them.
Jail choose_jail(const VmmSettings& settings);
Platform choose_platform(const VmmSettings& settings, const Jail& jail);

}  // namespace airlock
