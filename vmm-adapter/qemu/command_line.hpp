#pragma once

#include <string>
#include <vector>

#include "vmm-adapter/driver.hpp"

namespace airlock {

/// The version of the device model. Change it whenever the command line changes what a guest sees,
/// since memory images do not survive that.
inline constexpr const char* qemu_devices = "microvm-3";

inline constexpr const char* qemu_console_id = "console";
inline constexpr int qemu_console_bytes = 16 * 1024;

/// QEMU inherits its two listening sockets, so they can be dialled before it has started.
inline constexpr int qemu_control_descriptor = 3;
inline constexpr int qemu_link_descriptor = 4;

enum class QemuMemory {
  anonymous,
  shared_file,   ///< The folder's memory file is the RAM.
  private_file,  ///< The RAM starts as that file, and is copied on write. QEMU must preload
                 ///< jail/helper/private_memory.cpp.
};

struct QemuLaunch {
  MachineSize size;
  bool kvm = false;
  QemuMemory memory = QemuMemory::anonymous;
  bool awaits_state = false;
  long tsc_khz = 0;  ///< For a boot in emulation.
  DiskLimits disk_limits;
  std::vector<std::string> read_only_drives;
  bool has_tap = false;  ///< Otherwise the network device leads nowhere.
};

std::vector<std::string> qemu_command_line(const Path& program, const QemuLaunch& launch);

}  // namespace airlock
