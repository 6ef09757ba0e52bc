#pragma once

#include "base/clock.hpp"
#include "vmm-adapter/driver.hpp"
#include "vmm-adapter/link/guest_link.hpp"
#include "vmm-adapter/qemu/changed_pages.hpp"
#include "vmm-adapter/qemu/qmp.hpp"

namespace airlock {

/// One QEMU process, driven over QMP.
class QemuMachine final : public VmmProcess, public std::enable_shared_from_this<QemuMachine> {
 public:
  /// `shares_memory`: the guest's RAM is the folder's memory file itself.
  static Task<std::shared_ptr<QemuMachine>> attach(Runtime runtime, Path folder, Process process,
                                                   bool shares_memory);

  /// Takes over a running process, such as one that an earlier server started.
  static Task<std::shared_ptr<VmmProcess>> adopt(Runtime runtime, Path folder, Process process);

  QemuMachine(Runtime runtime, Path folder, Process process, UnixSocket control,
              bool shares_memory);

  /// Loads the folder's state into a process that was started to receive it.
  Task<void> load(bool without_ram);

  Task<void> resume() override;
  Task<void> pause() override;
  Task<void> park() override;
  Task<std::shared_ptr<Guest>> connect(Identity identity) override;
  Task<MachineDump> dump(const storage::PageTable& stored, bool is_last) override;
  Task<Reason> death() override;

 private:
  /// Cancels a save that an earlier server began, which would pause the guest on completing.
  Task<void> cancel_save();
  Task<void> read_control(std::shared_ptr<QemuMachine> self);
  Task<void> supervise(std::shared_ptr<QemuMachine> self);
  Task<std::optional<Reason>> wait_for_guest_to_stop();
  Task<Json> execute(std::string command, Json arguments = Json::object(), int descriptor = -1);
  Task<void> migrate(std::string command, const File& stream, bool without_ram);
  Task<void> throw_death();
  Task<void> begin_migration(std::string command, const File& stream);
  Task<Json> migration_outcome();
  Task<void> resume_once_disk_has_room();

  Runtime runtime_;
  Path folder_;
  Process process_;
  Qmp qmp_;
  bool shares_memory_;
  bool released_ = false;
  bool meant_to_run_ = false;
  std::optional<ChangedPages> changed_pages_;
  MachineLink link_;
  std::optional<Reason> death_;
  Condition died_;
};

}  // namespace airlock
