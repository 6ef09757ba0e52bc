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

}  // namespace airlock
