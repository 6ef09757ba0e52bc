#include "bench/bare_qemu.hpp"

#include <csignal>

#include "bench/changed_runs.hpp"
#include "vmm-adapter/host.hpp"
#include "vmm-adapter/link/guest_link.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/qemu/qemu_driver.hpp"
#include "vmm-adapter/qemu/qmp.hpp"

namespace airlock::bench {
namespace {

class BareQemuVm final : public BareVm {
 public:
  BareQemuVm(Path folder, Process process, UnixSocket control)
      : folder_(std::move(folder)), process_(std::move(process)), qmp_(std::move(control)) {}

  static Task<void> greet(std::shared_ptr<BareQemuVm> vm) {
    const auto read_control = [](std::shared_ptr<BareQemuVm> kept) -> Task<void> {
      co_await kept->qmp_.read_messages();
    };
    spawn(co_await asio::this_coro::executor, read_control(vm));
    co_await vm->qmp_.execute("qmp_capabilities");
  }

  Task<void> load(bool without_ram) {
    return migrate("migrate-incoming", File(folder_ / machine_file::state, O_RDONLY), without_ram);
  }

  /// With `shares_memory`, the RAM is the folder's memory file.
  Task<void> save(bool shares_memory) {
    using namespace machine_file;
    close_link();
    co_await qmp_.execute("stop");
    co_await qmp_.execute("migrate-set-parameters", {{"max-bandwidth", std::int64_t{1} << 40}});
    const bool changed = maps_privately(process_, folder_);
    const bool without_ram = shares_memory || changed;
    for (const char* name : {state, changes}) std::filesystem::remove(folder_ / name);
    if (!without_ram) std::filesystem::remove(folder_ / memory);
    co_await migrate("migrate", File(folder_ / state, O_WRONLY | O_CREAT), without_ram);
    if (changed) write_changed_runs(process_, folder_);
  }

  Task<void> save() override { return save(false); }
  Task<void> resume() override { co_await qmp_.execute("cont"); }

  Task<void> kill() override {
    process_.signal(SIGKILL);
    co_await process_.ended();
  }

  [[nodiscard]] std::vector<int> pids() const override { return {process_.pid()}; }

 private:
  Task<std::shared_ptr<Guest>> connect(Identity identity) override {
    co_return co_await open_guest_link(co_await connect_to(folder_ / machine_file::link_socket),
                                       std::move(identity));
  }

  Task<void> migrate(std::string command, File stream, bool without_ram) {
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

  Path folder_;
  Process process_;
  Qmp qmp_;
};

class BareQemu final : public BareVmm {
 public:
  explicit BareQemu(bool kvm)
      : install_(find_qemu(kvm)), kvm_(kvm), tsc_khz_(kvm ? 0 : host_tsc_khz()) {}

  [[nodiscard]] const Platform& platform() const override { return install_.platform; }

  Task<std::shared_ptr<BareVm>> boot(Path folder) override {
    co_return co_await launch(std::move(folder), {.tsc_khz = tsc_khz_});
  }

  Task<std::shared_ptr<BareVm>> restore(Path folder) override {
    const bool flat = exists(folder / machine_file::memory);
    const std::shared_ptr<BareQemuVm> vm = co_await launch(
        folder,
        {.memory = flat ? QemuMemory::private_file : QemuMemory::anonymous, .awaits_state = true});
    co_await vm->load(flat);
    co_return vm;
  }

  Task<void> make_shareable(Path image) override {
    if (exists(image / machine_file::memory)) {
      merge_many_runs(image);
      co_return;
    }
    const std::shared_ptr<BareQemuVm> scratch = co_await launch(
        std::move(image), {.memory = QemuMemory::shared_file, .awaits_state = true});
    co_await scratch->load(false);
    co_await scratch->save(true);
    co_await scratch->kill();
  }

 private:
  Task<std::shared_ptr<BareQemuVm>> launch(Path folder, QemuLaunch options) {
    options.size = read_manifest(folder).size;
    options.kvm = kvm_;
    options.read_only_drives = read_only_drives(folder);
    Process process = [&] {
      const File log(folder / machine_file::vmm_log, O_WRONLY | O_CREAT | O_APPEND);
      const Descriptor control = listen_at(folder / machine_file::control_socket);
      const Descriptor link = listen_at(folder / machine_file::link_socket);
      const Path runs = folder / machine_file::changes;
      const File changes(exists(runs) ? runs : "/dev/null", O_RDONLY);
      return Process::start(
          {.program = install_.program,
           .argv = qemu_command_line(install_.program, options),
           .folder = folder,
           .environment = std::vector<std::string>{"LD_PRELOAD=/proc/self/fd/6"},
           .descriptors = {log.descriptor(), log.descriptor(), control.get(), link.get(),
                           changes.descriptor(), library_.descriptor()},
           .signal_when_orphaned = SIGKILL});
    }();
    const auto vm = std::make_shared<BareQemuVm>(
        folder, std::move(process), co_await connect_to(folder / machine_file::control_socket));
    co_await BareQemuVm::greet(vm);
    co_return vm;
  }

  QemuInstall install_;
  bool kvm_;
  long tsc_khz_;
  File library_{read_symlink(Path("/proc/self/exe")).replace_filename("airlock_private_memory.so"),
                O_RDONLY};
};

}  // namespace

std::unique_ptr<BareVmm> make_bare_qemu(bool kvm) { return std::make_unique<BareQemu>(kvm); }

}  // namespace airlock::bench
