#pragma once

#include <optional>
#include <string>
#include <string_view>

/// Facts about the host's CPU, memory and KVM. Calls may block.
namespace airlock {

/// The first value of a field in the text of /proc/cpuinfo or /proc/meminfo.
std::string proc_field(std::string_view text, std::string_view name);

/// The path for `controller` in the text of /proc/PID/cgroup. An empty `controller` means v2.
std::optional<std::string> cgroup_path_in(const std::string& text, const std::string& controller);

bool cpu_can_virtualize(std::string_view cpuinfo);

/// Why KVM cannot be used, if it cannot.
std::optional<std::string> kvm_obstacle();

/// The CPU's vendor, family and model. A memory image restores only on the same.
std::string host_cpu();

/// A digest of the instructions that a guest may come to rely on, which can differ within a model.
std::string host_cpu_features();

int host_cpu_count();

/// A field of /proc/meminfo, such as `MemAvailable`.
std::int64_t host_memory_mib(std::string_view name);

/// The rate of the time-stamp counter, measured.
long host_tsc_khz();

}  // namespace airlock
