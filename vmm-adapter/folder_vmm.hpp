#pragma once

#include "vmm-adapter/folder_machine.hpp"

namespace airlock {

/// The production Vmm. It manages folders and the page store; a Driver runs each VMM process.
class FolderVmm final : public Vmm {
 public:
  /// The first driver boots all guests. The others only restore images that their VMM made.
  FolderVmm(const DriverContext& context, std::vector<std::unique_ptr<Driver>> drivers)
      : runtime_(context.runtime),
        jail_(context.jail),
        drivers_(std::move(drivers)),
        store_(runtime_) {}

  [[nodiscard]] const Platform& platform() const override { return drivers_.front()->platform(); }
  [[nodiscard]] const Isolation& isolation() const override { return jail_->isolation(); }
  [[nodiscard]] std::optional<std::string> why_no_network() const override {
    return jail_->why_no_network();
  }
  Task<std::shared_ptr<Machine>> boot(Path folder, MachineSize size, BootPurpose purpose) override;
  Task<std::shared_ptr<Machine>> restore(Path folder) override;
  Task<std::shared_ptr<Machine>> adopt(Path folder) override;
  Task<std::optional<EgressSockets>> open_egress_sockets(Path folder) override;
  Task<std::optional<VmReading>> measure(Path folder) override;
  Task<void> halt(Path folder) override;
  Task<void> clone(Path image, Path to) override;
  Task<void> copy_disk(Path folder, Path to) override;
  Task<void> share(Path image, Path to) override;
  Task<std::unique_ptr<Capture>> capture(Path folder, CapturePurpose purpose) override;
  Task<std::unique_ptr<Rollback>> prepare_rollback(Path image, Path folder, Path draft,
                                                   bool must_wake) override;
  Task<void> unpack(Path folder, Path earlier) override;
  Task<void> cache_memory(Path image) override;
  Task<void> collect(std::vector<Path> parents) override;
  Task<std::int64_t> bytes_beyond(Path image, Path base) override;
  Task<bool> has_image(Path folder) override;
  Task<void> discard_image(Path folder) override;
  Task<void> move(Path from, Path to) override;
  Task<void> remove(Path folder) override;
  Task<std::vector<std::string>> list(Path parent) override;

 private:
  /// Returns the driver that can restore the image, or throws. Blocks.
  [[nodiscard]] Driver& driver_of(const Path& image) const;

  Runtime runtime_;
  std::shared_ptr<const Jail> jail_;
  std::vector<std::unique_ptr<Driver>> drivers_;
  FolderStore store_;
};

}  // namespace airlock
