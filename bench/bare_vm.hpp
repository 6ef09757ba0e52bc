#pragma once

#include "vmm-adapter/guest.hpp"
#include "vmm-adapter/process.hpp"
#include "vmm-adapter/qemu/command_line.hpp"
#include "vmm-adapter/qemu/qemu_driver.hpp"
#include "vmm-adapter/qemu/qmp.hpp"

namespace airlock::bench {

/// QEMU and the guest link with nothing around them: no log, checksum, sync or polling.
class BareVm {
 public:
  /// Links the files of `image` into a new `folder`, and copies its disk.
  static void clone(const Path& image, const Path& folder);

  /// Starts QEMU on the folder's memory image, paused.
  static Task<std::shared_ptr<BareVm>> restore(QemuInstall qemu, Path folder, QemuMemory memory);

  BareVm(Path folder, Process process, UnixSocket control)
      : folder_(std::move(folder)), process_(std::move(process)), qmp_(std::move(control)) {}

  /// Lets the guest run, and runs /bin/true to its exit. `identity` is a UUID.
  Task<void> run_true(std::string identity);
  /// After run_true(): sends the guest random bytes, which it drops, or takes bytes that it makes
  /// up.
  Task<void> exercise_link(std::size_t mib_in, std::size_t mib_out);
  /// Pauses, and replaces the folder's state. With `without_ram`, the RAM is its memory file.
  Task<void> save(bool without_ram);
  Task<void> resume();
  Task<void> kill();

 private:
  Task<void> migrate(std::string command, File stream, bool without_ram);

  Path folder_;
  Process process_;
  Qmp qmp_;
  std::shared_ptr<Guest> guest_;
};

}  // namespace airlock::bench
