#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"

/// Builds the requests for Firecracker's API. api_client.hpp sends them.
namespace airlock::firecracker {

/// The version of the device model. Change it when the requests change what a guest sees.
inline constexpr const char* devices = "mmio-2";

// Firecracker makes these sockets in machine_file::vmm_scratch, so they are never trusted.
inline constexpr const char* api_socket = "vmm/control.sock";
inline constexpr const char* vsock_socket = "vmm/link.sock";

/// The requests that leave a guest ready to run, but not running. Both read the folder.
std::vector<FirecrackerRequest> boot_requests(const Path& folder, const DiskLimits& limits);
std::vector<FirecrackerRequest> restore_requests(const Path& folder, const DiskLimits& limits);

/// A snapshot request that is meant to fail: it resets the guest's vsock, and writes nothing.
FirecrackerRequest vsock_reset_request();

}  // namespace airlock::firecracker
