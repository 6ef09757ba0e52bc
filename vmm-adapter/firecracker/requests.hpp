#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"

/// What Firecracker is told, apart from how it is told.
namespace airlock::firecracker {

/// Change it whenever the requests below change what a guest sees.
inline constexpr const char* devices = "mmio-2";

// Firecracker makes these itself, so they lie in machine_file::workshop and are never trusted.
inline constexpr const char* api_socket = "vmm/control.sock";
inline constexpr const char* vsock_socket = "vmm/link.sock";

/// Each leaves the guest ready to run, and not running. They look into the folder.
std::vector<FirecrackerRequest> boot_requests(const Path& folder, const DiskLimits& limits);
std::vector<FirecrackerRequest> restore_requests(const Path& folder, const DiskLimits& limits);

/// Makes Firecracker reset the guest's vsock, and is then refused, having written nothing.
FirecrackerRequest vsock_reset_request();

}  // namespace airlock::firecracker
