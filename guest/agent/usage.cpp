#include "guest/agent/usage.hpp"

#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

protocol::Usage measure_usage() {
  const std::string memory = read_file("/proc/meminfo");
  struct sysinfo system{};
  check(sysinfo(&system), "count tasks");
  struct statvfs disk{};
  check(statvfs("/", &disk), "measure the disk");
  return {.memory_bytes =
              1024 * (number_after("MemTotal:", memory) - number_after("MemAvailable:", memory)),
          .tasks = system.procs,
          .tasks_max = std::min(std::stoul(read_file("/proc/sys/kernel/threads-max")),
                                std::stoul(read_file("/proc/sys/kernel/pid_max"))),
          .cpu_microseconds = number_after("usage_usec", read_file("/sys/fs/cgroup/cpu.stat")),
          .memory_total_bytes = 1024 * number_after("MemTotal:", memory),
          .cache_bytes = 1024 * number_after("\nCached:", memory),
          .disk_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
          .disk_total_bytes = disk.f_blocks * disk.f_frsize};
}

}  // namespace airlock::guest
