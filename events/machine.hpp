#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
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
  /// The next two fields are empty if they were not recorded.
  std::string cpu_features;     ///< Tells CPUs of one model apart.
  std::string snapshot_format;  ///< Firecracker's, which a patch release can change.
  bool operator==(const Platform&) const = default;
};
BOOST_DESCRIBE_STRUCT(Platform, (),
                      (vmm, vmm_version, accel, cpu, devices, cpu_features, snapshot_format))

/// What an image's memory and disk came to when it was stored.
struct StoredBytes {
  std::int64_t own = 0;     ///< What it added to the store.
  std::int64_t shared = 0;  ///< What the store had already, from its template and earlier images.
  bool operator==(const StoredBytes&) const = default;
};
BOOST_DESCRIBE_STRUCT(StoredBytes, (), (own, shared))

/// How a VMM's process is confined. docs/reference/security.md says what each measure gives.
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
