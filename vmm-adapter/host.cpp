#include "vmm-adapter/host.hpp"

#include <cpuid.h>

#include <boost/algorithm/string/trim.hpp>
#include <chrono>
#include <sstream>
#include <thread>

#include "base/crypto.hpp"
#include "base/error.hpp"
#include "base/files.hpp"

namespace airlock {
namespace {

std::string read_cpuinfo() { return read_file("/proc/cpuinfo").value_or(""); }

struct CpuidBits {
  enum Register { eax, ebx, ecx, edx };
  unsigned leaf = 0;
  unsigned subleaf = 0;
  Register in = eax;
  std::vector<int> bits;
};

// Changing this list makes every memory image incompatible. It leaves out features that microcode
// or kernel updates turn on or off: mitigations, TSX, MPX, SGX, RDRAND and RDSEED.
std::vector<CpuidBits> lasting_cpu_features() {
  using enum CpuidBits::Register;
  return {
      // SSE3, PCLMUL, SSSE3, FMA, CX16, PCID, SSE4.1, SSE4.2, MOVBE, POPCNT, AES, XSAVE, AVX, F16C
      {1, 0, ecx, {0, 1, 9, 12, 13, 17, 19, 20, 22, 23, 25, 26, 28, 29}},
      // FSGSBASE, BMI1, AVX2, SMEP, BMI2, INVPCID, ADX, SMAP, CLFLUSHOPT, CLWB, SHA
      {7, 0, ebx, {0, 3, 5, 7, 8, 10, 19, 20, 23, 24, 29}},
      // AVX-512: F, DQ, IFMA, CD, BW, VL; then VBMI, VBMI2, VNNI, BITALG, VPOPCNTDQ
      {7, 0, ebx, {16, 17, 21, 28, 30, 31}},
      {7, 0, ecx, {1, 6, 11, 12, 14}},
      // PKU, GFNI, VAES, VPCLMULQDQ, LA57, RDPID, MOVDIRI, MOVDIR64B
      {7, 0, ecx, {3, 8, 9, 10, 16, 22, 27, 28}},
      // AVX-512 VP2INTERSECT, SERIALIZE, AMX-BF16, AVX-512 FP16, AMX-TILE, AMX-INT8
      {7, 0, edx, {8, 14, 22, 23, 24, 25}},
      // AVX-VNNI, AVX-512 BF16
      {7, 1, eax, {4, 5}},
      // XSAVEOPT, XSAVEC, XGETBV1
      {0xd, 1, eax, {0, 1, 2}},
      // LAHF, LZCNT, SSE4A, PREFETCHW; then 1 GiB pages, RDTSCP
      {0x80000001, 0, ecx, {0, 5, 6, 8}},
      {0x80000001, 0, edx, {26, 27}},
  };
}

struct TscSample {
  std::chrono::steady_clock::time_point time;
  unsigned long long ticks = 0;
};

// Reads the clock and the TSC together. The fastest of 32 tries is the least interrupted.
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

// A line reads like `4:cpu,cpuacct:/path` in v1, and `0::/path` in v2.
std::optional<std::string> cgroup_path_in(const std::string& text, const std::string& controller) {
  std::istringstream lines(text);
  for (std::string number, names, path; std::getline(lines, number, ':') &&
                                        std::getline(lines, names, ':') &&
                                        std::getline(lines, path);) {
    if ((',' + names + ',').find(',' + controller + ',') != std::string::npos) return path;
  }
  return std::nullopt;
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

// From CPUID, since the flags in /proc/cpuinfo also depend on what the kernel knows.
std::string host_cpu_features() {
  std::string present;
  for (const auto& [leaf, subleaf, in, bits] : lasting_cpu_features()) {
    std::array<unsigned, 4> values{};
    auto& [eax, ebx, ecx, edx] = values;
    __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
    for (const int bit : bits) present += (values[in] >> bit & 1U) != 0 ? '1' : '0';
  }
  return to_hex(sha256(present).substr(0, 6));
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
