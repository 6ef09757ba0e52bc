#pragma once

#include <string>
#include <string_view>

/// Finds the VM's devices by what they are, since their order differs between VMMs.
/// Each function needs /dev and /sys, and waits some seconds for a device to appear.
namespace airlock::guest {

std::string find_root_image();
std::string find_disk();
std::string find_serial_port(std::string_view name);

/// This one does not wait.
bool has_vsock();

}  // namespace airlock::guest
