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
  /// The server's alone, and on its sandboxes' filesystem. With none, there are no spare jails.
  Path jails_folder;
  MachineLifetime lifetime = MachineLifetime::with_server;
};

/// Settles the settings against what the host has. It blocks, and throws what is missing.
/// With `tcg` it leaves /dev/kvm alone.
std::unique_ptr<Vmm> make_vmm(const Runtime& runtime, const VmmSettings& settings);

/// The same choices, for whoever only reports them.
Jail choose_jail(const VmmSettings& settings);
Platform choose_platform(const VmmSettings& settings, const Jail& jail);

}  // namespace airlock
