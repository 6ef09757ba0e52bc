#include "vmm-adapter/qemu/qemu_driver.hpp"

#include <set>

#include "vmm-adapter/host.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/memory_image.hpp"
#include "vmm-adapter/qemu/qemu_machine.hpp"

namespace airlock {
namespace {

JailedProcess jailed_process_for(const Path& installed, const QemuLaunch& options) {
  using namespace machine_file;
  const Path program = canonical(installed);
  JailedProcess jailed{
      .argv = qemu_command_line(program, options),
      .size = options.size,
      .readable = {kernel, initramfs, program, "/etc/ld.so.cache", "/lib", "/lib64"},
      .writable = {disk},
      .devices = {"/dev/null", "/dev/urandom"},
      .has_private_memory = options.memory == QemuMemory::private_file};
  std::ranges::copy(options.read_only_drives, std::back_inserter(jailed.readable));
  for (const Path& prefix : std::set<Path>{"/usr", program.parent_path().parent_path()}) {
    for (const char* folder : {"lib", "lib64", "share/qemu", "share/seabios"}) {
      jailed.readable.push_back(prefix / folder);
    }
  }
  if (options.kvm) jailed.devices.emplace_back("/dev/kvm");
  if (jailed.has_private_memory) jailed.readable.emplace_back(memory);
  if (options.memory == QemuMemory::shared_file) jailed.writable.emplace_back(memory);
  return jailed;
}

}  // namespace

QemuInstall find_qemu(bool kvm) {
  const std::optional<Path> program = find_program("qemu-system-x86_64");
  if (!program) {
    throw Failure(Errc::failed_precondition,
                  "qemu-system-x86_64 is not on PATH; install the package qemu-system-x86");
  }
  return {*program,
          {.vmm = "qemu",
           .vmm_version = version_of(*program),
           .accel = kvm ? "kvm" : "tcg",
           .cpu = host_cpu(),
           .devices = qemu_devices,
           .cpu_features = kvm ? host_cpu_features() : ""}};
}

Task<std::shared_ptr<QemuMachine>> QemuDriver::launch(Path folder, QemuLaunch options,
                                                      storage::PageTable memory,
                                                      storage::PageRanges overlay) {
  const bool shares_memory = options.memory == QemuMemory::shared_file;
  options.has_tap = context_.jail->has_tap();
  options.disk_limits = context_.disk_limits;
  options.kvm = platform().accel == "kvm";
  Process process = co_await blocking(context_.runtime.pool, [&] {
    options.size = read_manifest(folder).size;
    options.read_only_drives = read_only_drives(folder);
    if (!options.kvm && !options.awaits_state) options.tsc_khz = host_tsc_khz();
    if (const Path flat = folder / machine_file::memory; memory.pages == 0) {
      File(flat, O_WRONLY | O_CREAT | O_EXCL)
          .resize(std::uint64_t{1024} * 1024 * options.size.memory_mib);
      if (!shares_memory) seal_file(flat);
    }
    const File log(folder / machine_file::vmm_log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const Descriptor control = listen_at(folder / machine_file::control_socket);
    const Descriptor link = listen_at(folder / machine_file::link_socket);
    JailedProcess jailed = jailed_process_for(install_.program, options);
    jailed.lifetime = shares_memory ? MachineLifetime::with_server : context_.lifetime;
    jailed.descriptors = {log.descriptor(), log.descriptor(), control.get(), link.get()};
    const File changes = make_overlay(folder, memory, overlay);
    if (jailed.has_private_memory) jailed.descriptors.push_back(changes.descriptor());
    return context_.jail->start(folder, jailed);
  });
  co_return co_await QemuMachine::attach(context_.runtime, folder, std::move(process),
                                         shares_memory);
}

// A template's image is made in a shared file, which can be read even if QEMU's memory cannot.
Task<std::shared_ptr<VmmProcess>> QemuDriver::boot(Path folder, BootPurpose purpose) {
  const QemuMemory memory =
      purpose == BootPurpose::image ? QemuMemory::shared_file : QemuMemory::private_file;
  co_return co_await launch(std::move(folder), {.memory = memory});
}

void QemuDriver::require_compatible(const Path& folder) const {
  require_platform(folder, platform());
}

Task<std::shared_ptr<VmmProcess>> QemuDriver::restore(Path folder, const storage::PageTable& memory,
                                                      storage::PageRanges overlay) {
  const std::shared_ptr<QemuMachine> machine =
      co_await launch(std::move(folder), {.memory = QemuMemory::private_file, .awaits_state = true},
                      memory, std::move(overlay));
  co_await machine->load(memory.pages != 0);
  co_return machine;
}

}  // namespace airlock
