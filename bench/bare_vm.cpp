#include "bench/bare_vm.hpp"

#include <csignal>

#include "events/support/crypto.hpp"
#include "vmm-adapter/guest_link.hpp"
#include "vmm-adapter/machine_folder.hpp"

namespace airlock::bench {

void BareVm::clone(const Path& image, const Path& folder) {
  using namespace machine_file;
  create_directories(folder);
  for (const char* name : {manifest, kernel, initramfs, memory, state}) {
    if (exists(image / name)) create_hard_link(image / name, folder / name);
  }
  for (const std::string& name : read_only_drives(image))
    create_hard_link(image / name, folder / name);
  copy_sparse_file(image / disk, folder / disk);
}

Task<std::shared_ptr<BareVm>> BareVm::restore(QemuInstall qemu, Path folder, QemuMemory memory) {
  Process process = [&] {
    const Descriptor control = listen_at(folder / machine_file::control_socket);
    const Descriptor link = listen_at(folder / machine_file::link_socket);
    QemuLaunch launch{read_manifest(folder).size, qemu.platform.accel == "kvm", memory, true};
    launch.read_only_drives = read_only_drives(folder);
    return Process::start({.program = qemu.program,
                           .argv = qemu_command_line(qemu.program, launch),
                           .folder = folder,
                           .descriptors = {STDERR_FILENO, STDERR_FILENO, control.get(), link.get()},
                           .signal_when_orphaned = SIGKILL});
  }();
  const auto vm = std::make_shared<BareVm>(
      folder, std::move(process), co_await connect_to(folder / machine_file::control_socket));
  const auto read_control = [](std::shared_ptr<BareVm> kept) -> Task<void> {
    co_await kept->qmp_.read_messages();
  };
  spawn(co_await asio::this_coro::executor, read_control(vm));
  co_await vm->qmp_.execute("qmp_capabilities");
  co_await vm->migrate("migrate-incoming", File(folder / machine_file::state, O_RDONLY),
                       memory == QemuMemory::private_file);
  co_return vm;
}

Task<void> BareVm::migrate(std::string command, File stream, bool without_ram) {
  const Json capabilities =
      Json::array({{{"capability", "events"}, {"state", true}},
                   {{"capability", "x-ignore-shared"}, {"state", without_ram}}});
  co_await qmp_.execute("migrate-set-capabilities", {{"capabilities", capabilities}});
  co_await qmp_.execute("getfd", {{"fdname", "stream"}}, stream.descriptor());
  co_await qmp_.execute(std::move(command), {{"uri", "fd:stream"}});
  for (;;) {
    const std::uint64_t seen = qmp_.events_seen();
    const std::string status = (co_await qmp_.execute("query-migrate")).value("status", "");
    if (status == "completed") co_return;
    if (status == "failed") throw Failure(Errc::internal, "a migration failed");
    co_await qmp_.event_after(seen);
  }
}

Task<void> BareVm::run_true(std::string identity) {
  co_await resume();
  guest_ = co_await open_guest_link(co_await connect_to(folder_ / machine_file::link_socket),
                                    identity_of(identity, identity));
  const std::string process = std::to_string(process_.pid());
  const auto stream = guest_->run({.process = process, .argv = {"/bin/true"}, .user = "user"});
  co_await stream->started();
  const std::optional<protocol::Exit> exit = (co_await stream->next()).exit;
  if (!exit || exit->code != 0 || exit->signal != 0) throw Failure(Errc::internal, "true failed");
}

Task<void> BareVm::exercise_link(std::size_t mib_in, std::size_t mib_out) {
  constexpr std::size_t mebibyte = 1024 * 1024;
  const auto pipe = guest_->open_pipe(protocol::tool_op,
                                      {{"tool", "exercise_link"}, {"bytes", mib_out * mebibyte}});
  const std::string block = random_bytes(mebibyte);
  for (std::size_t sent = 0; sent < mib_in; ++sent) co_await pipe->write(block);
  co_await pipe->finish();
  while (!(co_await pipe->read()).empty()) {
  }
}

Task<void> BareVm::save(bool without_ram) {
  guest_.reset();
  co_await qmp_.execute("stop");
  co_await qmp_.execute("migrate-set-parameters", {{"max-bandwidth", std::int64_t{1} << 40}});
  std::filesystem::remove(folder_ / machine_file::state);
  if (!without_ram) std::filesystem::remove(folder_ / machine_file::memory);
  co_await migrate("migrate", File(folder_ / machine_file::state, O_WRONLY | O_CREAT), without_ram);
}

Task<void> BareVm::resume() { co_await qmp_.execute("cont"); }

Task<void> BareVm::kill() {
  process_.signal(SIGKILL);
  co_await process_.ended();
}

}  // namespace airlock::bench
