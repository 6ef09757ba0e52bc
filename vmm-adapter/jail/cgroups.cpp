#include "vmm-adapter/jail/cgroups.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "vmm-adapter/host.hpp"

namespace airlock {
namespace {

constexpr const char* cgroup_mount = "/sys/fs/cgroup";
constexpr std::string_view group_prefix = "airlock-";

constexpr int cpu_period_us = 100'000;
// Beside its vCPUs, a VMM has threads for its devices. QEMU has up to 64 for the disks.
constexpr int device_cpus = 1;
constexpr int device_threads = 128;
// For the VMM itself, and QEMU's translated code. Page tables grow with the guest.
constexpr std::int64_t vmm_memory_mib = 256;
constexpr int guest_mib_per_page_table_mib = 32;

void set(const Path& file, const std::string& value) { File(file, O_WRONLY).write_at(0, value); }

void make_group(const Path& group) {
  if (mkdir(group.c_str(), 0755) != 0 && errno != EEXIST) {
    throw_system_failure("make the cgroup " + group.string());
  }
}

void hand_controllers_down(const Path& group) {
  const Path file = group / "cgroup.subtree_control";
  std::istringstream words(read_file(file).value_or(""));
  const std::set<std::string> enabled(std::istream_iterator<std::string>(words), {});
  for (const std::string controller : {"cpu", "memory", "pids"}) {
    if (!enabled.contains(controller)) set(file, '+' + controller);
  }
}

Path own_v1_group(const std::string& controller) {
  const std::string text = read_file("/proc/self/cgroup").value_or("");
  if (const std::optional<std::string> path = cgroup_path_in(text, controller)) return *path;
  throw Failure(Errc::failed_precondition, "this host has no cgroup controller for " + controller);
}

}  // namespace

Cgroups::Cgroups(const std::string& parent)
    : v2_(exists(Path(cgroup_mount) / "cgroup.controllers")) {
  if (v2_) {
    const Path chosen = Path(parent.empty() ? "airlock" : parent).relative_path();
    cpu_ = memory_ = pids_ = cgroup_mount / chosen;
    make_group(cpu_);
    hand_controllers_down(cpu_ / "..");
    hand_controllers_down(cpu_);
  } else {
    for (auto [group, name] : {std::pair{&cpu_, "cpu"}, {&memory_, "memory"}, {&pids_, "pids"}}) {
      const Path chosen = parent.empty() ? own_v1_group(name) : Path(parent);
      *group = Path(cgroup_mount) / name / chosen.relative_path();
      make_group(*group);
    }
  }
  remove_abandoned();
}

// The name has the server's pid, not the VMM's, since in v2 the cgroup exists before the VMM.
NewCgroup Cgroups::create(const MachineSize& size) const {
  static std::atomic serial = std::chrono::steady_clock::now().time_since_epoch().count();
  NewCgroup group{.name = fmt::format("{}-{}", getpid(), serial++)};
  try {
    for (const std::string& folder : folders_of(group.name)) {
      make_group(folder);
      if (v2_) {
        group.folder = Descriptor(open(folder.c_str(), O_PATH | O_CLOEXEC));
        if (!group.folder) throw_system_failure("open the cgroup " + folder);
      } else {
        // `tasks` moves one thread, which unlike `cgroup.procs` takes no global lock.
        group.task_files.push_back(folder + "/tasks");
      }
    }
    limit(group.name, size);
  } catch (const Failure&) {
    remove(group.name);
    throw;
  }
  return group;
}

void Cgroups::limit(const std::string& name, const MachineSize& size) const {
  const std::string group = std::string(group_prefix) + name;
  const std::string quota = std::to_string((size.vcpu + device_cpus) * cpu_period_us);
  const std::string bytes = std::to_string(
      (size.memory_mib + size.memory_mib / guest_mib_per_page_table_mib + vmm_memory_mib) << 20);
  set(pids_ / group / "pids.max", std::to_string(size.vcpu + device_threads));
  if (v2_) {
    set(cpu_ / group / "cpu.max", fmt::format("{} {}", quota, cpu_period_us));
    return set(memory_ / group / "memory.max", bytes);
  }
  set(memory_ / group / "memory.limit_in_bytes", bytes);
  // v1 refuses a quota above one that binds the parent, which then limits the VMM instead.
  const File quota_file(cpu_ / group / "cpu.cfs_quota_us", O_WRONLY);
  if (write(quota_file.descriptor(), quota.data(), quota.size()) >= 0) return;
  if (errno != EINVAL) throw_system_failure("limit the CPU of " + group);
  set(quota_file.path(), "-1");
}

void Cgroups::remove(const std::string& name) const {
  for (const std::string& folder : folders_of(name)) rmdir(folder.c_str());
}

std::vector<std::string> Cgroups::folders_of(const std::string& name) const {
  std::vector<std::string> folders;
  for (const Path& parent : std::set{cpu_, memory_, pids_}) {
    folders.push_back((parent / group_prefix).concat(name));
  }
  return folders;
}

// A cgroup whose VMM has outlived its server is not empty, and so stays.
void Cgroups::remove_abandoned() const {
  for (const Path& parent : std::set{cpu_, memory_, pids_}) {
    for (const std::string& name : list_folder(parent)) {
      if (!name.starts_with(group_prefix)) continue;
      const auto pid = static_cast<pid_t>(std::strtol(&name[group_prefix.size()], nullptr, 10));
      if (pid > 0 && kill(pid, 0) != 0 && errno == ESRCH) rmdir((parent / name).c_str());
    }
  }
}

}  // namespace airlock
