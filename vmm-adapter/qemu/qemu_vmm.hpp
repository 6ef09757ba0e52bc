#pragma once

#include "vmm-adapter/folder_vmm.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/qemu/command_line.hpp"
#include "vmm-adapter/select.hpp"

namespace airlock {

class QemuMachine;

/// Runs sandboxes on QEMU's `microvm` machine.
class QemuVmm final : public FolderVmm {
 public:
  QemuVmm(Runtime runtime, VmmChoice choice, MachineLifetime lifetime)
      : FolderVmm(std::move(runtime)), choice_(std::move(choice)), lifetime_(lifetime) {}

  [[nodiscard]] const Platform& platform() const override { return choice_.platform; }
  Task<std::shared_ptr<Machine>> boot(Path folder, MachineSize size, BootPurpose purpose) override;
  Task<std::shared_ptr<Machine>> restore(Path folder) override;
  Task<std::shared_ptr<Machine>> adopt(Path folder) override;
  Task<void> make_shareable(Path image) override;

 private:
  Task<std::shared_ptr<QemuMachine>> load(Path folder, ImageRecord image, QemuMemory memory);
  Task<std::shared_ptr<QemuMachine>> launch(Path folder, QemuLaunch options);

  VmmChoice choice_;
  MachineLifetime lifetime_;
};

/// Finds QEMU and asks it for its version. It blocks, and throws if QEMU is missing or broken.
VmmChoice find_qemu(bool kvm);

}  // namespace airlock
