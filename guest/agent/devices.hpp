#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Finds the VM's devices. Each function needs /dev and /sys, and the drivers loaded.
namespace airlock::guest {

struct Drives {
  std::string disk;
  std::string modules;
  std::vector<std::string> layers;  ///< Of the root, lowest first.
};

Drives find_drives();
const char* filesystem_of_layer(const std::string& node);

bool has_vsock();

/// Returns the device node of the virtio-serial port `name`, waiting up to 10 seconds for it.
std::string find_serial_port(std::string_view name);

}  // namespace airlock::guest
