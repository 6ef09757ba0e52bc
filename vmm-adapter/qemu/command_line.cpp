#include "vmm-adapter/qemu/command_line.hpp"

#include <fmt/core.h>

#include "guest/protocol/messages.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

std::string kernel_arguments(const QemuLaunch& launch) {
  std::string arguments =
      "console=ttyS0 quiet panic=-1 reboot=t no_timer_check nowatchdog cryptomgr.notests "
      "transparent_hugepage=never init_on_alloc=0 audit=0 initcall_blacklist=tracer_init_tracefs";
  // An emulated CPU does not speculate, and on a busy host its clock cannot be calibrated.
  // QEMU keeps translated code by address, so random addresses would triple a command's start.
  if (!launch.kvm) arguments += " mitigations=off tsc=reliable norandmaps";
  if (launch.tsc_khz != 0) arguments += fmt::format(" tsc_early_khz={}", launch.tsc_khz);
  return arguments;
}

std::string memory_backend(const QemuLaunch& launch) {
  if (launch.memory == QemuMemory::anonymous) {
    return fmt::format("memory-backend-ram,id=ram,size={}M,merge=off", launch.size.memory_mib);
  }
  return fmt::format("memory-backend-file,id=ram,size={}M,merge=off,mem-path={},share={}",
                     launch.size.memory_mib, machine_file::memory,
                     launch.memory == QemuMemory::shared_file ? "on" : "off");
}

std::string inherited_listener(std::string_view id, int descriptor) {
  return fmt::format("socket,id={},fd={},server=on,wait=off", id, descriptor);
}

}  // namespace

std::vector<std::string> qemu_command_line(const QemuLaunch& launch) {
  std::vector<std::string> words{"qemu-system-x86_64", "-S", "-nodefaults", "-no-user-config"};
  const auto add = [&](const char* option, std::string value) {
    words.emplace_back(option);
    words.push_back(std::move(value));
  };
  add("-machine", "microvm,rtc=on,memory-backend=ram");
  add("-accel", launch.kvm ? "kvm" : "tcg,tb-size=64");
  add("-cpu", launch.kvm ? "host" : "max");
  add("-smp", std::to_string(launch.size.vcpu));
  add("-m", std::to_string(launch.size.memory_mib));
  add("-object", memory_backend(launch));
  add("-display", "none");
  add("-action", "reboot=shutdown,shutdown=pause");

  add("-kernel", machine_file::kernel);
  add("-initrd", machine_file::initramfs);
  add("-append", kernel_arguments(launch));

  add("-chardev", inherited_listener("control", qemu_control_descriptor));
  add("-mon", "chardev=control,mode=control");
  // A ring, so that a guest cannot fill the host's disk through its console.
  add("-chardev", fmt::format("ringbuf,id={},size={}", qemu_console_id, qemu_console_bytes));
  add("-serial", fmt::format("chardev:{}", qemu_console_id));

  add("-drive", fmt::format("id=root,file={},format=raw,if=none,readonly=on,file.locking=off",
                            machine_file::root));
  add("-device", "virtio-blk-device,drive=root");
  add("-drive", fmt::format("id=disk,file={},format=raw,if=none,cache=writeback,discard=unmap",
                            machine_file::disk));
  add("-device", "virtio-blk-device,drive=disk");

  add("-device", "virtio-serial-device,max_ports=2");
  add("-chardev", inherited_listener("link", qemu_link_descriptor));
  add("-device", fmt::format("virtserialport,chardev=link,name={}", protocol::serial_port_name));

  if (launch.awaits_state) add("-incoming", "defer");
  return words;
}

}  // namespace airlock
