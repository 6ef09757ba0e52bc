#include "vmm-adapter/qemu/qemu_vmm.hpp"

#include <csignal>

#include "vmm-adapter/host.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/qemu/qemu_machine.hpp"

namespace airlock {

VmmChoice find_qemu(bool kvm) {
  const std::optional<Path> program = find_program("qemu-system-x86_64");
  if (!program) {
    throw Failure(Errc::failed_precondition,
                  "qemu-system-x86_64 is not on PATH; install the package qemu-system-x86");
  }
  const std::string banner = output_of(*program, {*program, "--version"});
  const std::size_t start = std::min(banner.find_first_of("0123456789"), banner.size());
  return {*program,
          {.vmm = "qemu",
           .vmm_version = banner.substr(start, banner.find_first_of(" \n", start) - start),
           .accel = kvm ? "kvm" : "tcg",
           .cpu = host_cpu(),
           .devices = qemu_devices}};
}

Task<std::shared_ptr<QemuMachine>> QemuVmm::launch(Path folder, QemuLaunch options) {
  const bool shares_memory = options.memory == QemuMemory::shared_file;
  const bool outlives_server = lifetime_ == MachineLifetime::beyond_server && !shares_memory;
  options.kvm = platform().accel == "kvm";
  Process process = co_await blocking(runtime().pool, [&] {
    options.size = read_manifest(folder).size;
    if (!options.kvm && !options.awaits_state) options.tsc_khz = host_tsc_khz();
    // QEMU would make it readable by everyone.
    if (shares_memory) std::ignore = File(folder / machine_file::memory, O_WRONLY | O_CREAT);
    const File log(folder / machine_file::vmm_log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const Descriptor control = listen_at(folder / machine_file::control_socket);
    const Descriptor link = listen_at(folder / machine_file::link_socket);
    return Process::start(
        {.program = choice_.program,
         .argv = qemu_command_line(options),
         .folder = folder,
         .descriptors = {log.descriptor(), log.descriptor(), control.get(), link.get()},
         .record = folder / machine_file::process_record,
         .signal_when_orphaned = outlives_server ? 0 : SIGKILL});
  });
  co_return co_await QemuMachine::attach(runtime(), folder, std::move(process), shares_memory);
}

Task<std::shared_ptr<Machine>> QemuVmm::boot(Path folder, MachineSize size, BootPurpose purpose) {
  co_await blocking(runtime().pool, [&] {
    discard_memory_image(folder);
    write_manifest(folder, {.size = size, .platform = platform()});
  });
  const QemuMemory memory =
      purpose == BootPurpose::image ? QemuMemory::shared_file : QemuMemory::anonymous;
  co_return co_await launch(std::move(folder), {.memory = memory});
}

Task<std::shared_ptr<QemuMachine>> QemuVmm::load(Path folder, ImageRecord image,
                                                 QemuMemory memory) {
  std::shared_ptr<QemuMachine> machine;
  const auto launch_and_load = [&]() -> Task<void> {
    machine = co_await launch(folder, {.memory = memory, .awaits_state = true});
    co_await machine->load(image.flat);
  };
  // The guest stays paused, so the check need not come first.
  co_await together(blocking(runtime().pool, [&] { verify_memory_image(folder, image); }),
                    launch_and_load());
  co_return machine;
}

Task<std::shared_ptr<Machine>> QemuVmm::restore(Path folder) {
  const ImageRecord image =
      co_await blocking(runtime().pool, [&] { return read_memory_image(folder, platform()); });
  co_return co_await load(folder, image,
                          image.flat ? QemuMemory::private_file : QemuMemory::anonymous);
}

// A migration stream cannot be mapped, so a scratch process loads it into a file and saves the
// rest.
Task<void> QemuVmm::make_shareable(Path image) {
  const ImageRecord record =
      co_await blocking(runtime().pool, [&] { return read_memory_image(image, platform()); });
  if (record.flat) co_return;
  const auto rewrite = [&]() -> Task<void> {
    const std::shared_ptr<QemuMachine> scratch =
        co_await load(image, record, QemuMemory::shared_file);
    co_await scratch->save();
  };
  co_await finally(rewrite(), halt(image));
}

Task<std::shared_ptr<Machine>> QemuVmm::adopt(Path folder) {
  std::optional<Process> process = co_await blocking(
      runtime().pool, [&] { return Process::find(folder / machine_file::process_record); });
  if (!process || process->has_ended()) co_return nullptr;
  const std::shared_ptr<QemuMachine> machine =
      co_await QemuMachine::attach(runtime(), folder, std::move(*process), false);
  co_await machine->cancel_save();
  co_return machine;
}

}  // namespace airlock
