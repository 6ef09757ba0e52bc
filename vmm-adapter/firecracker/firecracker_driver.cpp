#include "vmm-adapter/firecracker/firecracker_driver.hpp"

#include "base/crypto.hpp"
#include "vmm-adapter/firecracker/firecracker_machine.hpp"
#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"

namespace airlock {

FirecrackerDriver::FirecrackerDriver(DriverContext context, FirecrackerInstall install,
                                     const Path& jails_folder, int spare_jails)
    : context_(std::move(context)), install_(std::move(install)) {
  if (jails_folder.empty()) return;
  // A random name, since the previous server's reaper may still be removing its own folder.
  const Path folder = jails_folder / to_hex(random_bytes(4));
  context_.jail->remove_with_server(folder);
  make_folder(folder);
  install_ = pin_programs(install_, folder);
  if (install_.jailer && spare_jails > 0)
    pool_.emplace(context_.jail, install_, folder, spare_jails);
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::launch(
    Path folder, FirecrackerInstall install, MachineLifetime lifetime,
    std::vector<FirecrackerRequest> requests) {
  const std::shared_ptr<PendingStart> start = pool_ ? pool_->note_start() : nullptr;
  FirecrackerProcess started = co_await blocking(context_.runtime.pool, [&] {
    std::optional<FirecrackerProcess> spare;
    if (pool_ && install.program == install_.program) spare = pool_->claim(folder, lifetime);
    return spare ? std::move(*spare) : start_firecracker(*context_.jail, install, folder, lifetime);
  });
  const auto machine = std::make_shared<FirecrackerMachine>(
      context_.runtime, std::move(folder), std::move(started.process), std::move(started.console));
  co_await machine->prepare(std::move(requests), start);
  co_return machine;
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::boot(Path folder, BootPurpose purpose) {
  std::vector<FirecrackerRequest> requests = co_await blocking(context_.runtime.pool, [&] {
    keep_programs(install_, folder);
    return firecracker::boot_requests(folder, context_.disk_limits);
  });
  co_return co_await launch(
      std::move(folder), install_,
      purpose == BootPurpose::image ? MachineLifetime::with_server : context_.lifetime,
      std::move(requests));
}

void FirecrackerDriver::require_compatible(const Path& folder) const {
  require_platform(folder, platform());
  install_to_wake(install_, folder);
}

Task<std::shared_ptr<VmmProcess>> FirecrackerDriver::restore(Path folder,
                                                             const storage::PageTable& /*memory*/,
                                                             storage::PageRanges /*overlay*/) {
  std::vector<FirecrackerRequest> requests;
  const FirecrackerInstall install = co_await blocking(context_.runtime.pool, [&] {
    requests = firecracker::restore_requests(folder, context_.disk_limits);
    refresh_kept_programs(install_, folder);
    return install_to_wake(install_, folder);
  });
  co_return co_await launch(std::move(folder), install, context_.lifetime, std::move(requests));
}

}  // namespace airlock
