#include "guest/agent/usage.hpp"

#include <sys/sysinfo.h>
#include <unistd.h>

#include "guest/agent/posix.hpp"

namespace airlock::guest {

protocol::Usage measure_usage() {
  const std::string memory = read_file("/proc/meminfo");
  struct sysinfo system{};
  check(sysinfo(&system), "count tasks");
  return {.memory_bytes =
              1024 * (number_after("MemTotal:", memory) - number_after("MemAvailable:", memory)),
          .tasks = system.procs,
          .tasks_max = std::min(std::stoul(read_file("/proc/sys/kernel/threads-max")),
                                std::stoul(read_file("/proc/sys/kernel/pid_max"))),
          .cpu_microseconds = number_after("usage_usec", read_file("/sys/fs/cgroup/cpu.stat"))};
}

}  // namespace airlock::guest
