#include "vmm-adapter/memory_gauge.hpp"

#include <sstream>

#include "vmm-adapter/host.hpp"
#include "vmm-adapter/machine_folder.hpp"
#include "vmm-adapter/process.hpp"

namespace airlock {
namespace {

/// Empty if the file cannot be read, as when its cgroup or its process has just gone.
std::string kernel_text(const Path& file) try {
  return read_file(file).value_or("");
} catch (const Failure&) {
  return {};
}

/// Returns nullopt if the text starts with no number, like the `max` of an unlimited cgroup.
std::optional<std::int64_t> leading_number(const std::string& text) {
  std::int64_t number = 0;
  return std::istringstream(text) >> number ? std::optional(number) : std::nullopt;
}

std::int64_t proc_number(const std::string& text, std::string_view name) {
  return leading_number(proc_field(text, name)).value_or(0);
}

std::int64_t proc_field_mib(const std::string& text, std::string_view name) {
  return proc_number(text, name) / 1024;
}

/// Empty unless the cgroup has a limit below `host_mib`.
std::optional<MemoryLevel> level_of_cgroup(const Path& group, std::int64_t host_mib) {
  std::string limit_text = kernel_text(group / "memory.max");
  const bool is_v2 = !limit_text.empty();
  if (!is_v2) limit_text = kernel_text(group / "memory.limit_in_bytes");
  const std::optional<std::int64_t> limit = leading_number(limit_text);
  if (!limit || *limit >> 20 >= host_mib) return std::nullopt;

  const Path usage = group / (is_v2 ? "memory.current" : "memory.usage_in_bytes");
  std::int64_t available = *limit - leading_number(kernel_text(usage)).value_or(0);
  // In v1, only the totals count the cgroups below.
  const std::string prefix = is_v2 ? "" : "total_";
  std::istringstream counters(kernel_text(group / "memory.stat"));
  std::int64_t bytes = 0;
  for (std::string name; counters >> name >> bytes;) {
    if (name == prefix + "active_file" || name == prefix + "inactive_file") available += bytes;
  }
  return MemoryLevel{std::clamp<std::int64_t>(available, 0, *limit) >> 20, *limit >> 20};
}

}  // namespace

MemoryGauge::MemoryGauge(const Path& mount, const Path& group) : groups_{mount} {
  for (const Path& part : group.relative_path()) groups_.push_back(groups_.back() / part);
}

MemoryGauge MemoryGauge::for_vms(bool have_cgroups, const std::string& parent) {
  const Path mount = "/sys/fs/cgroup";
  const bool is_v2 = !kernel_text(mount / "cgroup.controllers").empty();
  Path group = cgroup_path_in(kernel_text("/proc/self/cgroup"), is_v2 ? "" : "memory").value_or("");
  if (have_cgroups && !parent.empty()) {
    group = parent;
  } else if (have_cgroups && is_v2) {
    group = "airlock";
  }
  return {is_v2 ? mount : mount / "memory", group};
}

MemoryLevel MemoryGauge::read() const {
  const std::string meminfo = read_file("/proc/meminfo").value_or("");
  const std::int64_t host_mib = proc_field_mib(meminfo, "MemTotal");
  MemoryLevel least{proc_field_mib(meminfo, "MemAvailable"), host_mib};
  for (const Path& group : groups_) {
    const std::optional<MemoryLevel> level = level_of_cgroup(group, host_mib);
    if (level && level->available_mib < least.available_mib) least = *level;
  }
  return least;
}

std::int64_t resident_mib(const Path& folder) {
  return read_counters(folder).value_or(VmReading{}).memory_bytes >> 20;
}

std::optional<VmReading> read_counters(const Path& folder) {
  const Path record = folder / machine_file::process_record;
  const std::optional<Process> process = Process::find(record);
  const std::optional<std::int64_t> cpu_us = process ? cpu_us_of(process->pid()) : std::nullopt;
  if (!cpu_us) return std::nullopt;
  const Path files = "/proc/" + std::to_string(process->pid());
  const std::string status = kernel_text(files / "status");
  const std::string transfers = kernel_text(files / "io");
  // By now the pid may be another's.
  if (process->has_ended()) return std::nullopt;
  return VmReading{
      .process = Process::name_in(record).value_or(""),
      .cpu_us = *cpu_us,
      .memory_bytes = (proc_number(status, "RssAnon") + proc_number(status, "RssShmem")) * 1024,
      .disk_read_bytes = proc_number(transfers, "read_bytes"),
      .disk_written_bytes = proc_number(transfers, "write_bytes"),
      .pid = process->pid()};
}

std::optional<std::int64_t> cpu_us_of(int pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
    return std::nullopt;
  return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
}

}  // namespace airlock
