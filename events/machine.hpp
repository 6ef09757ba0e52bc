#pragma once

#include <boost/describe/class.hpp>
#include <string>

namespace airlock {

struct MachineSize {
  int vcpu = 0;
  int memory_mib = 0;
  int disk_mib = 0;
  auto operator<=>(const MachineSize&) const = default;
};
BOOST_DESCRIBE_STRUCT(MachineSize, (), (vcpu, memory_mib, disk_mib))

/// What runs a VM. A memory image loads only on the platform that wrote it.
struct Platform {
  std::string vmm;
  std::string vmm_version;
  std::string accel;
  std::string cpu;
  std::string devices;  ///< Names the driver's set of virtual devices.
  bool operator==(const Platform&) const = default;
};
BOOST_DESCRIBE_STRUCT(Platform, (), (vmm, vmm_version, accel, cpu, devices))

/// The walls around a VMM's process. docs/security.md says what each gives.
struct Isolation {
  bool own_user = false;
  bool namespaces = false;
  bool seccomp = false;
  bool cgroups = false;
  bool operator==(const Isolation&) const = default;

  [[nodiscard]] const char* level() const {
    if (!namespaces) return "none";
    return own_user && seccomp && cgroups ? "full" : "partial";
  }
};
BOOST_DESCRIBE_STRUCT(Isolation, (), (own_user, namespaces, seccomp, cgroups))

}  // namespace airlock
