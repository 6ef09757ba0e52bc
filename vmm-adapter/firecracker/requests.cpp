#include "vmm-adapter/firecracker/requests.hpp"

#include "vmm-adapter/machine_folder.hpp"

namespace airlock::firecracker {
namespace {

// Guests are reached by their sockets' paths, so all can have the same address.
constexpr int guest_cid = 3;

// Firecracker knows of a reset only through the keyboard controller, and has no keyboard.
constexpr const char* own_kernel_arguments =
    " reboot=k i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd swiotlb=noforce";

/// A bucket of size 0 limits nothing.
Json rate_limiter(const DiskLimits& limits) {
  return {{"bandwidth", {{"size", limits.mib_per_second << 20}, {"refill_time", 1000}}},
          {"ops", {{"size", limits.operations_per_second}, {"refill_time", 1000}}}};
}

std::vector<std::string> drives_in(const Path& folder) {
  std::vector<std::string> drives = read_only_drives(folder);
  drives.insert(drives.begin(), machine_file::disk);
  return drives;
}

FirecrackerRequest add_drive(const std::string& id, const std::string& file, bool read_only,
                             const DiskLimits& limits) {
  return {"PUT",
          "/drives/" + id,
          {{"drive_id", id},
           {"path_on_host", file},
           {"is_root_device", false},
           {"is_read_only", read_only},
           // By default a guest's fsync would never reach the host's disk.
           {"cache_type", "Writeback"},
           {"rate_limiter", rate_limiter(limits)}}};
}

FirecrackerRequest limit_drive(const std::string& id, const DiskLimits& limits) {
  return {"PATCH", "/drives/" + id, {{"drive_id", id}, {"rate_limiter", rate_limiter(limits)}}};
}

}  // namespace

std::vector<FirecrackerRequest> boot_requests(const Path& folder, const DiskLimits& limits) {
  const MachineSize size = read_manifest(folder).size;
  std::vector<FirecrackerRequest> requests{
      {"PUT",
       "/machine-config",
       {{"vcpu_count", size.vcpu}, {"mem_size_mib", size.memory_mib}, {"track_dirty_pages", true}}},
      {"PUT",
       "/boot-source",
       {{"kernel_image_path", machine_file::kernel},
        {"initrd_path", machine_file::initramfs},
        {"boot_args", std::string(common_kernel_arguments) + own_kernel_arguments}}},
      {"PUT",
       "/network-interfaces/net",
       {{"iface_id", "net"}, {"host_dev_name", jail::tap_name}, {"guest_mac", guest_mac}}},
      {"PUT", "/vsock", {{"guest_cid", guest_cid}, {"uds_path", vsock_socket}}},
      {"PUT",
       "/balloon",
       {{"amount_mib", 0}, {"deflate_on_oom", true}, {"free_page_reporting", true}}}};
  const std::vector<std::string> drives = drives_in(folder);
  for (std::size_t place = 0; place < drives.size(); ++place) {
    requests.push_back(add_drive(std::to_string(place), drives[place], place != 0, limits));
  }
  return requests;
}

std::vector<FirecrackerRequest> restore_requests(const Path& folder, const DiskLimits& limits) {
  std::vector<FirecrackerRequest> requests{
      {"PUT",
       "/snapshot/load",
       {{"snapshot_path", machine_file::state},
        {"track_dirty_pages", true},
        {"mem_backend", {{"backend_type", "File"}, {"backend_path", machine_file::memory}}}}}};
  // The snapshot has the disk limits of the server that made it, so this server's are set again.
  for (std::size_t place = drives_in(folder).size(); place-- > 0;) {
    requests.push_back(limit_drive(std::to_string(place), limits));
  }
  return requests;
}

// A snapshot resets vsock before it opens its first file.
FirecrackerRequest vsock_reset_request() {
  return {"PUT",
          "/snapshot/create",
          {{"snapshot_path", "nowhere/state"}, {"mem_file_path", "nowhere/memory"}}};
}

}  // namespace airlock::firecracker
