#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/qemu/command_line.hpp"

namespace airlock {

class QemuMachine;

struct QemuInstall {
  Path program;
  Platform platform;
};

/// Finds QEMU and asks it for its version. It blocks, and throws if QEMU is missing or broken.
QemuInstall find_qemu(bool kvm);

/// Runs sandboxes on QEMU's `microvm` machine.
class QemuDriver final : public Driver {
 public:
  QemuDriver(DriverContext context, QemuInstall install)
      : context_(std::move(context)), install_(std::move(install)) {}

  [[nodiscard]] const Platform& platform() const override { return install_.platform; }
  Task<std::shared_ptr<VmmProcess>> boot(Path folder, BootPurpose purpose) override;
  void require_compatible(const Path& folder) const override;
  [[nodiscard]] bool overlays_memory() const override { return true; }
  Task<std::shared_ptr<VmmProcess>> restore(Path folder, const storage::PageTable& memory,
                                            storage::PageRanges overlay) override;

 private:
  Task<std::shared_ptr<QemuMachine>> launch(Path folder, QemuLaunch options,
                                            storage::PageTable memory = {},
                                            storage::PageRanges overlay = {});

  DriverContext context_;
  QemuInstall install_;
};

}  // namespace airlock
