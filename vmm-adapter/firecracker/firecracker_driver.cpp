#include "vmm-adapter/firecracker/firecracker_driver.hpp"

#include <fmt/core.h>

#include "vmm-adapter/firecracker/firecracker_machine.hpp"
#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {
namespace {

Failure unusable(const std::string& finding) {
  return {Errc::failed_precondition,
          finding + "; scripts/install-firecracker installs one that fits"};
}

void keep_program(const Path& program, const Path& copy) {
  copy_sparse_file(program, copy);
  permissions(copy, std::filesystem::perms(0555));
  sync_path(copy);
}

}  // namespace

std::optional<FirecrackerInstall> find_firecracker(bool needs_jailer) {
  const std::optional<Path> program = find_program("firecracker");
  if (!program) return std::nullopt;
  const std::string version = version_of(*program);
  if (!version.starts_with(firecracker_series)) {
    throw unusable(fmt::format("{} is version {}, and Airlock supports Firecracker {}x",
                               program->string(), version, firecracker_series));
  }
  std::optional<Path> jailer;
  if (needs_jailer) {
    jailer = find_program("jailer");
    if (!jailer) throw unusable("Firecracker's jailer is not on PATH");
    if (version_of(*jailer) != version) {
      throw unusable(jailer->string() + " is not of Firecracker's version, " + version);
    }
  }
  return FirecrackerInstall{*program,
                            jailer,
                            {.vmm = "firecracker",
                             .vmm_version = version,
                             .accel = "kvm",
                             .cpu = host_cpu(),
                             .devices = firecracker::devices}};
}

// Each series of Firecracker refuses the images of the one before, so an image carries its own.
void FirecrackerDriver::keep_programs_in(const Path& folder) const {
  keep_program(install_.program, folder / machine_file::kept_vmm);
  if (install_.jailer) keep_program(*install_.jailer, folder / machine_file::kept_jailer);
}

FirecrackerInstall FirecrackerDriver::install_for_image(const Path& folder) const {
  const std::string version = read_manifest(folder).platform.vmm_version;
  FirecrackerInstall kept{folder / machine_file::kept_vmm, std::nullopt, platform()};
  kept.platform.vmm_version = version;
  if (install_.jailer) kept.jailer = folder / machine_file::kept_jailer;
  const bool whole = exists(kept.program) && (!kept.jailer || exists(*kept.jailer));
  return whole && !version.starts_with(firecracker_series) ? kept : install_;
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::launch(
    Path folder, FirecrackerInstall install, MachineLifetime lifetime,
    std::vector<FirecrackerRequest> requests) {
  Descriptor console;
  Process process = co_await blocking(context_.runtime.pool, [&] {
    using namespace machine_file;
    // Firecracker does not replace the sockets of an earlier process.
    remove_all(folder / workshop);
    create_directory(folder / workshop);
    permissions(folder / workshop, std::filesystem::perms::owner_all);
    // Opened apart, or Firecracker could make the server's end block.
    const Descriptor its_console = open_console(folder / machine_file::console);
    console = open_console(folder / machine_file::console);
    const File log(folder / vmm_log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    Inmate inmate{.argv = {install.program, "--api-sock", firecracker::api_socket},
                  .size = read_manifest(folder).size,
                  .lifetime = lifetime,
                  .descriptors = {its_console.get(), log.descriptor()},
                  .readable = {kernel, initramfs, memory, state},
                  .writable = {disk, workshop},
                  .devices = {"/dev/kvm", "/dev/urandom"},
                  .jailer = install.jailer};
    std::ranges::copy(read_only_drives(folder), std::back_inserter(inmate.readable));
    if (!install.jailer) inmate.readable.push_back(install.program);
    return context_.jail->start(folder, inmate);
  });
  const auto machine = std::make_shared<FirecrackerMachine>(context_.runtime, std::move(folder),
                                                            std::move(process), std::move(console));
  co_await machine->prepare(std::move(requests));
  co_return machine;
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::boot(Path folder, BootPurpose purpose) {
  std::vector<FirecrackerRequest> requests = co_await blocking(context_.runtime.pool, [&] {
    keep_programs_in(folder);
    return firecracker::boot_requests(folder, context_.disk_limits);
  });
  co_return co_await launch(
      std::move(folder), install_,
      purpose == BootPurpose::image ? MachineLifetime::with_server : context_.lifetime,
      std::move(requests));
}

void FirecrackerDriver::require_compatible(const Path& folder) const {
  require_platform(folder, install_for_image(folder).platform);
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::restore(Path folder,
                                                             const storage::PageTable& /*memory*/,
                                                             storage::PageRanges /*overlay*/) {
  std::vector<FirecrackerRequest> requests;
  const FirecrackerInstall install = co_await blocking(context_.runtime.pool, [&] {
    requests = firecracker::restore_requests(folder, context_.disk_limits);
    return install_for_image(folder);
  });
  co_return co_await launch(std::move(folder), install, context_.lifetime, std::move(requests));
}

}  // namespace airlock
