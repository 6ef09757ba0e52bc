#include "vmm-adapter/firecracker/firecracker_process.hpp"

#include <csignal>
#include <thread>

#include "vmm-adapter/firecracker/console_tail.hpp"
#include "vmm-adapter/firecracker/requests.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock {
namespace {

constexpr std::chrono::seconds spare_start_timeout{30};
constexpr std::chrono::milliseconds spare_start_poll{2};

/// The part of a JailedProcess that depends on the guest.
JailedProcess guest_in(const Path& folder, MachineLifetime lifetime) {
  using namespace machine_file;
  JailedProcess jailed{.size = read_manifest(folder).size,
                       .lifetime = lifetime,
                       .readable = {kernel, initramfs, memory, state},
                       .writable = {disk}};
  std::ranges::copy(read_only_drives(folder), std::back_inserter(jailed.readable));
  return jailed;
}

FirecrackerProcess start_as(JailedProcess jailed, const Jail& jail,
                            const FirecrackerInstall& install, const Path& folder) {
  using namespace machine_file;
  // Firecracker does not replace the sockets of an earlier process.
  remove_all(folder / vmm_scratch);
  create_directory(folder / vmm_scratch);
  permissions(folder / vmm_scratch, std::filesystem::perms::owner_all);
  // Opened twice, since with one open file Firecracker could make the server's end blocking.
  const Descriptor its_console = open_console(folder / console);
  Descriptor our_console = open_console(folder / console);
  const File log(folder / vmm_log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  jailed.argv = {install.program, "--api-sock", firecracker::api_socket};
  jailed.descriptors = {its_console.get(), log.descriptor()};
  jailed.writable.emplace_back(vmm_scratch);
  jailed.devices = {"/dev/kvm", "/dev/urandom"};
  jailed.has_drafts = true;
  jailed.jailer = install.jailer;
  if (!install.jailer) jailed.readable.push_back(install.program);
  return {jail.start(folder, jailed), std::move(our_console)};
}

}  // namespace

FirecrackerProcess start_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                     const Path& folder, MachineLifetime lifetime) {
  return start_as(guest_in(folder, lifetime), jail, install, folder);
}

FirecrackerProcess start_spare_firecracker(const Jail& jail, const FirecrackerInstall& install,
                                           const Path& spare) {
  create_directory(spare);
  FirecrackerProcess started =
      start_as({.lifetime = MachineLifetime::with_server}, jail, install, spare);
  const auto deadline = std::chrono::steady_clock::now() + spare_start_timeout;
  while (!exists(spare / firecracker::api_socket)) {
    if (started.process.has_ended() || std::chrono::steady_clock::now() > deadline) {
      throw Failure(Errc::operation_failed,
                    "Firecracker did not come to listen: " +
                        last_words(read_file(spare / machine_file::vmm_log).value_or("")));
    }
    std::this_thread::sleep_for(spare_start_poll);
  }
  // Opens the gate now, because the first opening sets up nftables and is slow.
  std::ignore = jail.open_egress_sockets(spare);
  return started;
}

void hand_over_firecracker(const Jail& jail, const Path& spare, const Process& process,
                           const Path& folder, MachineLifetime lifetime) {
  using namespace machine_file;
  remove_all(folder / vmm_scratch);
  // Renamed, so that the process's open descriptors and mounts stay valid.
  for (const char* name : {vmm_scratch, console, vmm_log}) rename(spare / name, folder / name);
  jail.hand_over(spare, process, folder, guest_in(folder, lifetime));
  std::error_code left_to_reaper;
  std::filesystem::remove(spare, left_to_reaper);
}

void discard_spare_firecracker(const Jail& jail, const Path& spare) {
  if (const std::optional<Process> process = Process::find(spare / machine_file::process_record)) {
    process->signal(SIGKILL);
    std::ignore = process->wait_briefly();
  }
  jail.release(spare);
  remove_all(spare);
}

}  // namespace airlock
