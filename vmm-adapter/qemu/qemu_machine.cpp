#include "vmm-adapter/qemu/qemu_machine.hpp"

#include <csignal>

#include "base/crypto.hpp"
#include "events/log/disk_reserve.hpp"
#include "vmm-adapter/last_words.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/qemu/command_line.hpp"
#include "vmm-adapter/vmm_exit.hpp"

namespace airlock {
namespace {

using namespace std::chrono_literals;

Task<Reason> reason_for_end(const Runtime& runtime, const Path& folder, const Process& process) {
  co_return co_await reason_for_exit(runtime, folder, "QEMU",
                                     co_await await_exit(runtime, process));
}

}  // namespace

QemuMachine::QemuMachine(Runtime runtime, Path folder, Process process, UnixSocket control,
                         bool shares_memory)
    : runtime_(std::move(runtime)),
      folder_(std::move(folder)),
      process_(std::move(process)),
      qmp_(std::move(control)),
      shares_memory_(shares_memory),
      died_(runtime_.io) {}

Task<std::shared_ptr<QemuMachine>> QemuMachine::attach(Runtime runtime, Path folder,
                                                       Process process, bool shares_memory) {
  auto control = co_await connect_if_listening(folder / machine_file::control_socket);
  if (!control) throw failure_from(co_await reason_for_end(runtime, folder, process));

  const auto machine = std::make_shared<QemuMachine>(runtime, std::move(folder), std::move(process),
                                                     std::move(*control), shares_memory);
  // The machine's coroutines keep it alive, so users get a handle whose last copy closes QMP.
  const std::shared_ptr<QemuMachine> handle(machine.get(), [machine](QemuMachine* /*machine*/) {
    machine->released_ = true;
    machine->qmp_.close();
  });
  spawn(runtime.io, machine->read_control(machine));
  try {
    co_await machine->qmp_.execute("qmp_capabilities");
  } catch (const Failure& failure) {
    if (failure.code() != Errc::link_lost) throw;
  }
  spawn(runtime.io, machine->supervise(machine));
  if (!machine->qmp_.is_open()) co_await machine->throw_death();
  co_return handle;
}

Task<std::shared_ptr<VmmProcess>> QemuMachine::adopt(Runtime runtime, Path folder,
                                                     Process process) {
  const std::shared_ptr<QemuMachine> machine =
      co_await attach(std::move(runtime), std::move(folder), std::move(process), false);
  co_await machine->cancel_save();
  co_return machine;
}

Task<void> QemuMachine::read_control(std::shared_ptr<QemuMachine> /*self*/) {
  co_await qmp_.read_messages();
}

Task<void> QemuMachine::supervise(std::shared_ptr<QemuMachine> /*self*/) {
  std::optional<Reason> stopped;
  try {
    stopped = co_await wait_for_guest_to_stop();
  } catch (const std::exception&) {
    qmp_.close();
  }
  if (released_) co_return;
  if (stopped) process_.signal(SIGKILL);
  const Reason exited = co_await reason_for_end(runtime_, folder_, process_);
  death_ = stopped.value_or(exited);
  died_.notify();
}

// QEMU is told to pause when the guest resets, so that the console can still be read.
Task<std::optional<Reason>> QemuMachine::wait_for_guest_to_stop() {
  while (qmp_.is_open()) {
    const std::uint64_t seen = qmp_.events_seen();
    const std::string status = (co_await qmp_.execute("query-status")).at("status");
    if (status == "shutdown" || status == "guest-panicked") {
      const std::string console = co_await qmp_.execute(
          "ringbuf-read",
          {{"device", qemu_console_id}, {"size", qemu_console_bytes}, {"format", "base64"}});
      co_return reason_from_console(from_base64(console).value_or(""));
    }
    if (status == "internal-error") co_return Reason{"vmm_exited", "QEMU cannot run the guest on"};
    co_await (status == "io-error" ? resume_once_disk_has_room() : qmp_.event_after(seen));
  }
  co_return std::nullopt;
}

Task<Reason> QemuMachine::death() {
  co_await died_.until([this] { return death_.has_value(); });
  co_return *death_;
}

Task<void> QemuMachine::throw_death() { throw failure_from(co_await death()); }

Task<Json> QemuMachine::execute(std::string command, Json arguments, int descriptor) {
  try {
    co_return co_await qmp_.execute(std::move(command), std::move(arguments), descriptor);
  } catch (const Failure& failure) {
    if (failure.code() != Errc::link_lost) throw;
  }
  throw failure_from(co_await death());
}

Task<void> QemuMachine::resume() {
  meant_to_run_ = true;
  co_await execute("cont");
}

// On a full disk QEMU freezes the guest, where an I/O error would make it lose its writes.
Task<void> QemuMachine::resume_once_disk_has_room() {
  co_await runtime_.clock.sleep(1s);
  const std::int64_t free_mib = co_await blocking(runtime_.pool, [this] {
    std::error_code moved_away;
    return exists(folder_, moved_away) ? free_disk_mib(folder_) : 0;
  });
  if (meant_to_run_ && free_mib >= 2 * disk_floor_mib) co_await qmp_.execute("cont");
}

Task<void> QemuMachine::pause() {
  // A port that is saved while its socket is full stays throttled after a restore.
  link_.close_unless_held();
  co_await park();
}

Task<void> QemuMachine::park() {
  meant_to_run_ = false;
  co_await execute("stop");
}

Task<std::shared_ptr<Guest>> QemuMachine::connect(Identity identity) {
  link_.close_unless_held();  // QEMU serves one connection at a time.
  std::shared_ptr<Guest> guest;
  const auto open = [&]() -> Task<void> {
    guest = co_await link_.open(co_await connect_to(folder_ / machine_file::link_socket),
                                std::move(identity));
  };
  if (const std::optional<Error> error = co_await error_from(open())) {
    co_await execute("query-status");  // Throws the better reason if QEMU has died.
    throw Failure(*error);
  }
  co_return guest;
}

// `file:` takes a descriptor from QEMU 9.1 on, and from then on `fd:` is deprecated for plain
// files.
Task<void> QemuMachine::begin_migration(std::string command, const File& stream) {
  const Json version = (co_await execute("query-version")).at("qemu");
  if (std::pair<int, int>(version.at("major"), version.at("minor")) < std::pair(9, 1)) {
    co_await execute("getfd", {{"fdname", "stream"}}, stream.descriptor());
    co_await execute(std::move(command), {{"uri", "fd:stream"}});
    co_return;
  }
  // QEMU picks from a set the descriptor that has exactly the mode which it wants.
  const File reopened("/proc/self/fd/" + std::to_string(stream.descriptor()),
                      command == "migrate" ? O_WRONLY : O_RDONLY);
  const int set =
      (co_await execute("add-fd", Json::object(), reopened.descriptor())).at("fdset-id");
  const Json target{{"uri", "file:/dev/fdset/" + std::to_string(set)}};
  co_await finally(discard(execute(std::move(command), target)),
                   discard(execute("remove-fd", {{"fdset-id", set}})));
}

Task<void> QemuMachine::migrate(std::string command, const File& stream, bool without_ram) {
  const Json capabilities =
      Json::array({{{"capability", "events"}, {"state", true}},
                   {{"capability", "x-ignore-shared"}, {"state", without_ram}}});
  co_await execute("migrate-set-capabilities", {{"capabilities", capabilities}});
  co_await begin_migration(std::move(command), stream);
  const Json outcome = co_await migration_outcome();
  if (outcome.value("status", "") == "completed") co_return;
  const std::string cause = outcome.value("error-desc", "no reason given");
  throw Failure(cause.find("No space left") != std::string::npos ? Errc::capacity_unavailable
                                                                 : Errc::operation_failed,
                "QEMU could not transfer the guest's state: " + cause);
}

Task<Json> QemuMachine::migration_outcome() {
  for (;;) {
    const std::uint64_t seen = qmp_.events_seen();
    Json progress = co_await execute("query-migrate");
    const std::string status = progress.value("status", "");
    if (status == "completed" || status == "failed" || status == "cancelled") {
      // QEMU refuses `cont` until a moment later, and sends no event then.
      while ((co_await execute("query-status")).value("status", "") == "finish-migrate") {
        co_await runtime_.clock.sleep(Duration(1));
      }
      co_return progress;
    }
    co_await qmp_.event_after(seen);
  }
}

Task<void> QemuMachine::cancel_save() {
  if (!(co_await execute("query-migrate")).contains("status")) co_return;
  co_await execute("migrate_cancel");
  co_await migration_outcome();
}

Task<void> QemuMachine::load(bool without_ram) {
  const File state = co_await blocking(
      runtime_.pool, [this] { return File(folder_ / machine_file::state, O_RDONLY); });
  co_await migrate("migrate-incoming", state, without_ram);
}

Task<MachineDump> QemuMachine::dump(const storage::PageTable& stored, bool is_last) {
  // QEMU refuses to save twice in one pause.
  if ((co_await execute("query-status")).at("status") == "postmigrate") {
    co_await resume();
    co_await pause();
  }
  // The default is 128 MiB a second.
  co_await execute("migrate-set-parameters", {{"max-bandwidth", std::int64_t{1} << 40}});
  MachineDump dump{co_await blocking(runtime_.bulk, [&] {
    if (!changed_pages_) changed_pages_ = ChangedPages::of(process_, folder_);
    return storage::make_draft(folder_);
  })};
  co_await migrate("migrate", dump.state, shares_memory_ || changed_pages_);
  co_await blocking(runtime_.bulk, [&] {
    if (changed_pages_) {
      dump.memory = changed_pages_->copy(stored, is_last);
    } else if (shares_memory_) {
      File flat(folder_ / machine_file::memory, O_RDONLY);
      const std::uint64_t pages = flat.size() / storage::page_bytes;
      dump.memory = {std::move(flat), {{0, pages}}};
    }
  });
  co_return dump;
}

}  // namespace airlock
