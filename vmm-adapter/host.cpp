#include "vmm-adapter/host.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <chrono>
#include <sstream>
#include <thread>

#include "events/error.hpp"
#include "events/support/files.hpp"

namespace airlock {
namespace {

std::string read_cpuinfo() { return read_file("/proc/cpuinfo").value_or(""); }

struct TscSample {
  std::chrono::steady_clock::time_point time;
  unsigned long long ticks = 0;
};

// The reading that took least time is the one that was not interrupted.
TscSample sample_tsc() {
  TscSample best;
  unsigned long long shortest = ~0ULL;
  for (int round = 0; round < 32; ++round) {
    const unsigned long long before = __builtin_ia32_rdtsc();
    const auto time = std::chrono::steady_clock::now();
    const unsigned long long span = __builtin_ia32_rdtsc() - before;
    if (span < shortest) std::tie(best, shortest) = std::pair(TscSample{time, before}, span);
  }
  return best;
}

}  // namespace

std::string proc_field(std::string_view text, std::string_view name) {
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t colon = line.find(':');
    if (colon != std::string::npos && boost::trim_copy(line.substr(0, colon)) == name) {
      return boost::trim_copy(line.substr(colon + 1));
    }
  }
  return {};
}

bool cpu_can_virtualize(std::string_view cpuinfo) {
  const std::string flags = ' ' + proc_field(cpuinfo, "flags") + ' ';
  return flags.find(" vmx ") != std::string::npos || flags.find(" svm ") != std::string::npos;
}

std::optional<std::string> kvm_obstacle() {
  // Without the flag the device may still open, and then hang the host's kernel on a guest.
  if (!cpu_can_virtualize(read_cpuinfo())) {
    return "the CPU shows neither vmx nor svm; turn on virtualization in the firmware, or nested "
           "virtualization if this host is a VM";
  }
  const auto opened = attempt([] { return File("/dev/kvm", O_RDWR); });
  if (opened.error() == nullptr) return std::nullopt;
  return opened.error()->message + "; load the kvm module, and add this user to the group kvm";
}

std::string host_cpu() {
  const std::string cpuinfo = read_cpuinfo();
  return proc_field(cpuinfo, "vendor_id") + '-' + proc_field(cpuinfo, "cpu family") + '-' +
         proc_field(cpuinfo, "model");
}

int host_cpu_count() { return std::max(1, static_cast<int>(std::thread::hardware_concurrency())); }

std::int64_t host_memory_mib(std::string_view name) {
  return std::stoll(proc_field(read_file("/proc/meminfo").value_or(""), name)) / 1024;
}

long host_tsc_khz() {
  static const long khz = [] {
    const TscSample first = sample_tsc();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const TscSample second = sample_tsc();
    const std::chrono::duration<double, std::milli> elapsed = second.time - first.time;
    return std::lround(static_cast<double>(second.ticks - first.ticks) / elapsed.count());
  }();
  return khz;
}

}  // namespace airlock
