#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/firecracker/api_client.hpp"

namespace airlock {

inline constexpr std::string_view firecracker_series = "1.16.";

struct FirecrackerInstall {
  Path program;
  std::optional<Path> jailer;
  Platform platform;
};

/// Empty if there is no `firecracker` on PATH. It blocks, and throws if that is broken or of an
/// unsupported version, or if a jailer is needed and none of the same version is there.
std::optional<FirecrackerInstall> find_firecracker(bool needs_jailer);

/// Runs sandboxes on Firecracker, under its jailer if there is one.
class FirecrackerDriver final : public Driver {
 public:
  FirecrackerDriver(DriverContext context, FirecrackerInstall install)
      : context_(std::move(context)), install_(std::move(install)) {}

  [[nodiscard]] const Platform& platform() const override { return install_.platform; }
  Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) override;
  void require_compatible(const Path& folder) const override;
  Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                            storage::PageRanges overlay) override;

 private:
  void keep_programs_in(const Path& folder) const;
  [[nodiscard]] FirecrackerInstall install_for_image(const Path& folder) const;
  Task<std::shared_ptr<VmmProcess>> launch(Path folder, FirecrackerInstall install,
                                           MachineLifetime lifetime,
                                           std::vector<FirecrackerRequest> requests);

  DriverContext context_;
  FirecrackerInstall install_;
};

}  // namespace airlock
