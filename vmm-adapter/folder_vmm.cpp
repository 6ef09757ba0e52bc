#include "vmm-adapter/folder_vmm.hpp"

#include <csignal>

#include "vmm-adapter/firecracker/firecracker_machine.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/qemu/qemu_machine.hpp"

namespace airlock {

Task<std::shared_ptr<Machine>> FolderVmm::boot(Path folder, MachineSize size, BootPurpose purpose) {
  co_await blocking(runtime_.pool, [&] {
    discard_memory_image(folder);
    std::filesystem::remove(folder / machine_file::kept_vmm);
    std::filesystem::remove(folder / machine_file::kept_jailer);
    write_manifest(folder, {.size = size, .platform = platform()});
  });
  co_return co_await drivers_.front()->boot(std::move(folder), purpose);
}

// With no driver of its own, the first says what is wrong with the image.
Task<Driver*> FolderVmm::driver_of(Path image) {
  const std::string vmm = co_await blocking(runtime_.pool, [&] {
    require_memory_image(image);
    return read_manifest(image).platform.vmm;
  });
  const auto found =
      std::ranges::find(drivers_, vmm, [](const auto& driver) { return driver->platform().vmm; });
  co_return found != drivers_.end() ? found->get() : drivers_.front().get();
}

Task<std::shared_ptr<Machine>> FolderVmm::restore(Path folder) {
  Driver* driver = co_await driver_of(folder);
  co_return co_await driver->restore(std::move(folder));
}

// A process that runs needs no driver, so its VMM need not be installed any more.
Task<std::shared_ptr<Machine>> FolderVmm::adopt(Path folder) {
  std::string vmm;
  std::optional<Process> process = co_await blocking(runtime_.pool, [&] {
    std::optional<Process> found = Process::find(folder / machine_file::process_record);
    if (found) vmm = read_manifest(folder).platform.vmm;
    return found;
  });
  if (!process || process->has_ended()) co_return nullptr;
  const auto take_over = vmm == "firecracker" ? FirecrackerMachine::adopt : QemuMachine::adopt;
  co_return co_await take_over(runtime_, std::move(folder), std::move(*process));
}

Task<std::optional<GateSockets>> FolderVmm::open_gate(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return jail_->open_gate(folder); });
}

Task<void> FolderVmm::halt(Path folder) {
  const std::optional<Process> process = co_await blocking(
      runtime_.pool, [&] { return Process::find(folder / machine_file::process_record); });
  if (process) {
    process->signal(SIGKILL);
    co_await process->ended();
  }
  co_await blocking(runtime_.pool, [&] {
    jail_->release(folder);
    // A save that was cut short leaves as much there as the guest has memory.
    remove_all(folder / machine_file::workshop);
  });
}

Task<std::unique_ptr<Capture>> FolderVmm::capture(Path folder, CapturePurpose /*purpose*/) {
  return WholeCopy::of(runtime_, std::move(folder));
}

Task<std::unique_ptr<Rollback>> FolderVmm::prepare_rollback(Path image, Path folder, Path draft,
                                                            bool /*must_wake*/) {
  struct Swap final : Rollback {
    Swap(Vmm& its_vmm, Path its_draft, Path its_folder)
        : vmm(its_vmm), draft(std::move(its_draft)), folder(std::move(its_folder)) {}
    Task<void> apply() override {
      co_await vmm.remove(folder);
      co_await vmm.move(draft, folder);
    }
    Vmm& vmm;
    Path draft, folder;
  };
  co_await clone(image, draft);
  co_return std::make_unique<Swap>(*this, draft, folder);
}

Task<void> FolderVmm::clone(Path image, Path to) {
  co_await blocking(runtime_.pool, [&] { clone_machine_folder(image, to, copy_sparse_file); });
}

Task<void> FolderVmm::share(Path image, Path to) {
  co_await blocking(runtime_.pool, [&] { clone_machine_folder(image, to, share_file); });
}

Task<bool> FolderVmm::has_image(Path folder) {
  co_return co_await blocking(runtime_.pool, [&] { return has_memory_image(folder); });
}

Task<void> FolderVmm::discard_image(Path folder) {
  co_await blocking(runtime_.pool, [&] { discard_memory_image(folder); });
}

Task<void> FolderVmm::move(Path from, Path to) {
  co_await blocking(runtime_.pool, [&] { move_path(from, to); });
}

Task<void> FolderVmm::remove(Path folder) {
  co_await halt(folder);
  co_await blocking(runtime_.pool, [&] { remove_path(folder); });
}

Task<std::vector<std::string>> FolderVmm::list(Path parent) {
  co_return co_await blocking(runtime_.pool, [&] { return list_folder(parent); });
}

}  // namespace airlock
