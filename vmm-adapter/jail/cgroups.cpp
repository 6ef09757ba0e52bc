#include "vmm-adapter/jail/cgroups.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <set>
#include <sstream>

#include "events/error.hpp"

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

/// A line of /proc/self/cgroup reads like `4:cpu,cpuacct:/path`.
Path own_v1_group(const std::string& controller) {
  std::istringstream lines(read_file("/proc/self/cgroup").value_or(""));
  for (std::string number, names, path; std::getline(lines, number, ':') &&
                                        std::getline(lines, names, ':') &&
                                        std::getline(lines, path);) {
    if ((',' + names + ',').find(',' + controller + ',') != std::string::npos) return path;
  }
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

std::vector<std::string> Cgroups::create(const std::string& process,
                                         const MachineSize& size) const {
  const std::string name = std::string(group_prefix) + process;
  const std::string quota = std::to_string((size.vcpu + device_cpus) * cpu_period_us);
  const std::string bytes = std::to_string(
      (size.memory_mib + size.memory_mib / guest_mib_per_page_table_mib + vmm_memory_mib) << 20);
  for (const Path& parent : {cpu_, memory_, pids_}) make_group(parent / name);
  set(pids_ / name / "pids.max", std::to_string(size.vcpu + device_threads));
  if (v2_) {
    set(cpu_ / name / "cpu.max", fmt::format("{} {}", quota, cpu_period_us));
    set(memory_ / name / "memory.max", bytes);
    return {cpu_ / name / "cgroup.procs"};
  }
  set(memory_ / name / "memory.limit_in_bytes", bytes);
  // v1 refuses a quota above one that binds the parent, which then limits the VMM anyway.
  const File quota_file(cpu_ / name / "cpu.cfs_quota_us", O_WRONLY);
  if (write(quota_file.descriptor(), quota.data(), quota.size()) < 0 && errno != EINVAL) {
    throw_system_failure("limit the CPU of " + name);
  }
  // Moving one thread, unlike a process, waits for no lock of the whole host.
  return {cpu_ / name / "tasks", memory_ / name / "tasks", pids_ / name / "tasks"};
}

void Cgroups::remove(const std::string& process) const {
  for (const Path& parent : {cpu_, memory_, pids_}) {
    rmdir((parent / group_prefix).concat(process).c_str());
  }
}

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
