#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"
#include "vmm-adapter/firecracker/jail_pool.hpp"

namespace airlock {

/// Runs sandboxes on Firecracker, under its jailer if there is one.
class FirecrackerDriver final : public Driver {
 public:
  /// VmmSettings explains `jails_folder` and `spare_jails`. Blocks.
  FirecrackerDriver(DriverContext context, FirecrackerInstall install, const Path& jails_folder,
                    int spare_jails);

  [[nodiscard]] const Platform& platform() const override { return install_.platform; }
  Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) override;
  void require_compatible(const Path& folder) const override;
  Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                            storage::PageRanges overlay) override;

 private:
  Task<std::shared_ptr<VmmProcess>> launch(Path folder, FirecrackerInstall install,
                                           MachineLifetime lifetime,
                                           std::vector<FirecrackerRequest> requests);

  DriverContext context_;
  FirecrackerInstall install_;
  std::optional<JailPool> pool_;
};

}  // namespace airlock
