#include "actors/runners/held_disks.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "events/log/disk_reserve.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

constexpr std::chrono::minutes freeze_timeout{1};

Path frozen_marks(const DataDirectory& data) { return data.root() / "frozen-vms"; }

std::optional<Process> process_of(const DataDirectory& data, const std::string& sandbox) {
  return Process::find(data.sandboxes() / sandbox / machine_file::process_record);
}

void thaw(const DataDirectory& data, const std::string& sandbox) {
  const std::optional<Process> process = process_of(data, sandbox);
  const bool was_fenced = is_fenced(data);
  if (process && !was_fenced) process->signal(SIGCONT);
  std::filesystem::remove(frozen_marks(data) / sandbox);
  // A fence that was lifted meanwhile has left this VM to the backup.
  if (process && was_fenced && !is_fenced(data)) process->signal(SIGCONT);
}

// A thread stops only once its write to the disk has returned.
bool stands_still(const Process& process) {
  const Path threads = Path("/proc") / std::to_string(process.pid()) / "task";
  Result<bool> all_stopped = attempt([&] {
    return std::ranges::all_of(list_folder(threads), [&](const std::string& thread) {
      const std::string status = read_file(threads / thread / "stat").value_or("");
      return std::string_view("TtZX").find(status.at(status.rfind(')') + 2)) != std::string::npos;
    });
  });
  // An error means that a thread has just gone, so the next look will do.
  return process.has_ended() || (all_stopped.error() == nullptr && all_stopped.value());
}

// Unlike the VMM's own pause, this keeps the guest's link and connections open.
void freeze(const Process& process) {
  process.signal(SIGSTOP);
  const auto deadline = std::chrono::steady_clock::now() + freeze_timeout;
  while (!stands_still(process)) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Failure(Errc::operation_failed, "a VM could not be frozen to copy its disk");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void require_room_to_copy(const Path& disk) {
  struct stat status{};
  if (stat(disk.c_str(), &status) != 0) throw_system_failure("examine " + disk.string());
  const std::int64_t needed_mib = status.st_blocks / 2048 + 2 * disk_floor_mib;
  if (free_disk_mib(disk) >= needed_mib) return;
  throw Failure(
      Errc::capacity_unavailable,
      fmt::format(
          "while a backup or an upload runs, a sandbox's disk must be copied, and that needs "
          "{} MiB free in the data directory",
          needed_mib));
}

/// Runs `work`, and then `clean_up`, also if `work` throws.
void with_clean_up(const std::function<void()>& work, const std::function<void()>& clean_up) {
  Result<Done> outcome = attempt([&] { return work(), Done{}; });
  clean_up();
  outcome.value();
}

}  // namespace

void take_sole_hold_of_disk(const Path& folder) {
  const Path disk = folder / machine_file::disk;
  std::error_code absent;
  if (hard_link_count(disk, absent) == 1 || absent) return;
  const Path draft = disk.string() + ".new";
  std::filesystem::remove(draft);
  require_room_to_copy(disk);
  with_clean_up(
      [&] {
        copy_sparse_file(disk, draft);
        sync_path(draft);
        move_path(draft, disk);
      },
      [&] { std::filesystem::remove(draft); });
}

void detach_from_running_machine(const DataDirectory& data, const std::string& sandbox,
                                 const Path& held) {
  // In this order: a process that starts from now on takes another disk first.
  const std::optional<Process> process = process_of(data, sandbox);
  std::error_code gone;
  if (!process || !equivalent(held, data.sandboxes() / sandbox / machine_file::disk, gone)) return;

  require_room_to_copy(held);
  make_folder(frozen_marks(data));
  std::ignore = File(frozen_marks(data) / sandbox, O_WRONLY | O_CREAT);
  const Path copy = held.string() + ".new";
  with_clean_up(
      [&] {
        freeze(*process);
        copy_sparse_file(held, copy);
      },
      [&] { thaw(data, sandbox); });
  std::filesystem::rename(copy, held);
}

bool is_frozen(const DataDirectory& data, const std::string& sandbox) {
  return exists(frozen_marks(data) / sandbox);
}

bool is_fenced(const DataDirectory& data) { return exists(data.fence_mark()); }

void thaw_machines(const DataDirectory& data) {
  for (const std::string& sandbox : list_folder(frozen_marks(data))) thaw(data, sandbox);
}

}  // namespace airlock
