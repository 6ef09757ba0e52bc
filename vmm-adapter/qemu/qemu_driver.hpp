#pragma once

#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/memory_image.hpp"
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
  Task<std::shared_ptr<Machine>> boot(Path folder, BootPurpose purpose) override;
  Task<std::shared_ptr<Machine>> restore(Path folder) override;
  Task<void> make_shareable(Path image) override;

 private:
  Task<std::shared_ptr<QemuMachine>> load(Path folder, ImageRecord image, QemuMemory memory);
  Task<std::shared_ptr<QemuMachine>> launch(Path folder, QemuLaunch options);

  DriverContext context_;
  QemuInstall install_;
};

}  // namespace airlock
