#include "vmm-adapter/qemu/command_line.hpp"

#include <fmt/core.h>

#include "guest/protocol/messages.hpp"
#include "vmm-adapter/jail/private_memory.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

std::string kernel_arguments(const QemuLaunch& launch) {
  std::string arguments = std::string(common_kernel_arguments) + " reboot=t";
  // An emulated CPU does not speculate, and on a busy host its clock cannot be calibrated.
  // QEMU keeps translated code by address, so random addresses would triple a command's start.
  // Pressure statistics would wake an idle guest every two seconds.
  // Huge pages speed up only real page tables, and each is slow to clear.
  // QEMU 7.2's CMPXCHG16B can put an earlier operand into the flags. The kernel's allocator uses it
  // all the time, and would now and then crash. Programs still see it in CPUID.
  if (!launch.kvm) {
    arguments += " mitigations=off tsc=reliable norandmaps psi=0 transparent_hugepage=never";
    arguments += " clearcpuid=cx16";
  }
  if (launch.tsc_khz != 0) arguments += fmt::format(" tsc_early_khz={}", launch.tsc_khz);
  return arguments;
}

std::string accelerator(const QemuLaunch& launch) {
  if (launch.kvm) return "kvm";
  // A booting kernel patches its own code all the time. With a thread for each vCPU, one of them
  // now and then hangs for good at a patched jump.
  const bool takes_turns = launch.size.vcpu > 1 && !launch.awaits_state;
  // In 64 MiB, the translated code of a C compiler and the kernel does not always fit.
  return std::string("tcg,tb-size=128") + (takes_turns ? ",thread=single" : "");
}

std::string memory_backend(const QemuLaunch& launch) {
  if (launch.memory == QemuMemory::anonymous) {
    return fmt::format("memory-backend-ram,id=ram,size={}M,merge=off", launch.size.memory_mib);
  }
  return fmt::format(
      "memory-backend-file,id=ram,size={}M,merge=off,share=on,mem-path={}", launch.size.memory_mib,
      launch.memory == QemuMemory::shared_file ? machine_file::memory : jail::private_memory_path);
}

std::string inherited_listener(std::string_view id, int descriptor) {
  return fmt::format("socket,id={},fd={},server=on,wait=off", id, descriptor);
}

}  // namespace

std::vector<std::string> qemu_command_line(const Path& program, const QemuLaunch& launch) {
  std::vector<std::string> words{program, "-S", "-nodefaults", "-no-user-config"};
  const auto add = [&](const char* option, std::string value) {
    words.emplace_back(option);
    words.push_back(std::move(value));
  };
  // The guest never uses the PIT, but an emulated one would wake the host 36 times a second.
  add("-machine",
      std::string("microvm,rtc=on,memory-backend=ram") + (launch.kvm ? "" : ",pit=off"));
  add("-accel", accelerator(launch));
  // With ERMS the guest would copy memory a byte at a time. The other two slow its task switches.
  add("-cpu", launch.kvm ? "host" : "max,erms=off,pku=off,mpx=off");
  add("-smp", std::to_string(launch.size.vcpu));
  add("-m", std::to_string(launch.size.memory_mib));
  add("-object", memory_backend(launch));
  add("-display", "none");
  add("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
  add("-action", "reboot=shutdown,shutdown=pause");

  add("-kernel", machine_file::kernel);
  add("-initrd", machine_file::initramfs);
  add("-append", kernel_arguments(launch));

  add("-chardev", inherited_listener("control", qemu_control_descriptor));
  add("-mon", "chardev=control,mode=control");
  // A ring, so that a guest cannot fill the host's disk through its console.
  add("-chardev", fmt::format("ringbuf,id={},size={}", qemu_console_id, qemu_console_bytes));
  add("-serial", fmt::format("chardev:{}", qemu_console_id));

  const std::string drive = fmt::format(
      "format=raw,if=none,throttling.bps-total={},throttling.iops-total={}",
      launch.disk_limits.mib_per_second << 20, launch.disk_limits.operations_per_second);
  add("-drive",
      fmt::format("id=disk,file={},{},cache=writeback,discard=unmap", machine_file::disk, drive));
  add("-device", "virtio-blk-device,drive=disk");
  for (const std::string& file : launch.read_only_drives) {
    add("-drive", fmt::format("id={0},file={0},{1},readonly=on,file.locking=off", file, drive));
    add("-device", "virtio-blk-device,drive=" + file);
  }

  // With no offloads the guest sees the same device either way, so its image can move between them.
  add("-netdev",
      launch.has_tap
          ? fmt::format("tap,id=net,ifname={},script=no,downscript=no,vnet_hdr=off", jail::tap_name)
          : "hubport,id=net,hubid=0");
  add("-device", fmt::format("virtio-net-device,netdev=net,mac={},guest_announce=off", guest_mac));

  add("-device", "virtio-serial-device,max_ports=2");
  add("-chardev", inherited_listener("link", qemu_link_descriptor));
  add("-device", fmt::format("virtserialport,chardev=link,name={}", protocol::serial_port_name));

  add("-device", "virtio-balloon-device,free-page-reporting=on");

  if (launch.awaits_state) add("-incoming", "defer");
  return words;
}

}  // namespace airlock
