#include "guest/agent/cgroups.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <system_error>

namespace airlock::guest {
namespace {

constexpr std::size_t memory_bytes_for_agent = 4 * 1024 * 1024;
constexpr std::size_t memory_bytes_for_next_command = 8 * 1024 * 1024;
constexpr std::size_t memory_bytes_in_reused_cgroup_max = 1024 * 1024;
constexpr std::size_t tasks_for_agent_and_kernel = 512;

std::string in_commands_cgroup(std::string_view name) {
  return std::string("/sys/fs/cgroup/commands/").append(name);
}

// A command that runs as root may have made cgroups inside its own.
void remove_cgroup_tree(const std::string& path) {
  if (rmdir(path.c_str()) == 0) return;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path, ignored)) {
    if (entry.is_directory(ignored)) remove_cgroup_tree(entry.path());
  }
  rmdir(path.c_str());
}

// Reads /proc/TID/status, not `stat`, since reading that blocks while the thread execs.
bool is_at_work(const std::string& thread) try {
  const std::string status = read_file("/proc/" + thread + "/status");
  return status.find("\nState:\tR") != std::string::npos ||
         status.find("\nState:\tD") != std::string::npos;
} catch (const std::system_error&) {
  return true;  // It has just ended, which may wake another.
}

}  // namespace

Cgroup::Cgroup(EventLoop& loop, std::string path) : loop_(loop), path_(std::move(path)) {
  check(mkdir(path_.c_str(), 0755), "make", path_);
  folder_ = open_file(path_, O_RDONLY | O_DIRECTORY);
  memory_events_ = open_file(path_ + "/memory.events", O_RDONLY);
  memory_use_ = open_file(path_ + "/memory.current", O_RDONLY);
  memory_peak_ = open_file(path_ + "/memory.peak", O_RDWR);
  cpu_use_ = open_file(path_ + "/cpu.stat", O_RDONLY);
  events_ = open_file(path_ + "/cgroup.events", O_RDONLY);
}

// A command that runs as root can leave its cgroup and remove it. The cgroup then counts as empty,
// with nothing to kill or report, so the methods that follow never throw.

void Cgroup::kill() {
  const Descriptor control(openat(folder_.number(), "cgroup.kill", O_WRONLY | O_CLOEXEC));
  if (write(control.number(), "1", 1) < 0) report("cannot kill " + path_);
}

bool Cgroup::saw_out_of_memory_kill() const {
  try {
    return number_after("oom_kill ", read_whole(memory_events_)) > 0;
  } catch (const std::system_error&) {
    return false;
  }
}

void Cgroup::restart_usage() try {
  earlier_cpu_microseconds_ = number_after("usage_usec ", read_whole(cpu_use_));
  earlier_memory_bytes_ = number_after("", read_whole(memory_use_));
  check(write(memory_peak_.number(), "0", 1), "reset the peak of", path_);
} catch (const std::system_error& error) {
  report(error.what());
}

void Cgroup::add_usage_to(protocol::Exit& exit) const try {
  const std::uint64_t peak = number_after("", read_whole(memory_peak_));
  exit.peak_memory_bytes = peak - std::min(peak, earlier_memory_bytes_);
  exit.cpu_microseconds =
      number_after("usage_usec ", read_whole(cpu_use_)) - earlier_cpu_microseconds_;
  exit.has_usage = true;
} catch (const std::system_error&) {
  exit.has_usage = false;
}

bool Cgroup::holds_little_memory() const {
  try {
    return number_after("", read_whole(memory_use_)) <= memory_bytes_in_reused_cgroup_max;
  } catch (const std::system_error&) {
    return false;
  }
}

bool Cgroup::is_busy() const {
  constexpr int threads_examined_max = 256;
  try {
    if (number_after("frozen ", read_whole(events_)) > 0) return true;
    std::istringstream threads(read_file(path_ + "/cgroup.threads"));
    std::string thread;
    for (int left = threads_examined_max; left > 0 && threads >> thread; --left) {
      if (is_at_work(thread)) return true;
    }
    return false;
  } catch (const std::system_error&) {
    return false;
  }
}

bool Cgroup::is_empty() {
  if (events_watch_) return !populated_;
  const auto refresh = [this] {
    try {
      populated_ = number_after("populated ", read_whole(events_)) > 0;
    } catch (const std::system_error&) {
      populated_ = false;
    }
    if (!populated_) events_watch_.reset();
  };
  refresh();
  if (populated_) events_watch_.emplace(loop_, events_, EPOLLPRI, refresh);
  return !populated_;
}

void Cgroup::remove() { remove_cgroup_tree(path_); }

// The kernel sizes threads-max to the memory. A quarter of that many shells fit in it, so one
// command may have as many. The ceiling is raised, so that others still fork beside a fork bomb.
Cgroups::Cgroups(EventLoop& loop)
    : loop_(loop),
      tasks_per_command_max_(std::stoul(read_file("/proc/sys/kernel/threads-max")) / 4) {
  const std::size_t tasks_max = 8 * tasks_per_command_max_ + 2048;
  write_setting("/proc/sys/kernel/threads-max",
                std::to_string(tasks_max + tasks_for_agent_and_kernel));
  write_setting("/proc/sys/kernel/pid_max", "4194304");

  constexpr std::string_view controllers = "+cpu +memory +pids";
  write_setting("/sys/fs/cgroup/cgroup.subtree_control", controllers);
  std::filesystem::create_directory(in_commands_cgroup(""));
  write_setting(in_commands_cgroup("cgroup.subtree_control"), controllers);
  write_setting(in_commands_cgroup("pids.max"), std::to_string(tasks_max));

  // The kernel never kills PID 1 for memory, but it panics when nothing else is left to kill.
  const std::size_t free = number_after("MemFree:", read_file("/proc/meminfo")) * 1024;
  const std::size_t shared = free - std::min(memory_bytes_for_agent, free / 4);
  write_setting(in_commands_cgroup("memory.max"), std::to_string(shared));
  memory_bytes_per_command_max_ = shared - std::min(memory_bytes_for_next_command, shared / 4);
}

std::unique_ptr<Cgroup> Cgroups::take() { return spare_ ? std::move(spare_) : make(); }

void Cgroups::retire(std::unique_ptr<Cgroup> cgroup) {
  retired_.push_back(std::move(cgroup));
  // Not sooner: making the next one would compete with a short command for the processor.
  wants_spare_ = true;
}

void Cgroups::tidy() {
  for (auto place = retired_.begin(); place != retired_.end();) {
    if (!(*place)->is_empty()) {
      ++place;
      continue;
    }
    std::unique_ptr<Cgroup> cgroup = std::move(*place);
    place = retired_.erase(place);
    if (!spare_ && is_reusable(*cgroup)) {
      spare_ = std::move(cgroup);
      spare_->restart_usage();
    } else {
      cgroup->remove();
    }
  }
  if (std::exchange(wants_spare_, false) && !spare_) spare_ = make();
}

// Reuse pays: removing a cgroup and making the next is a fifth of a short command's cost.
bool Cgroups::is_reusable(const Cgroup& cgroup) const {
  return cgroup.path() == newest_path_ && newest_watch_.is_untouched() &&
         cgroup.holds_little_memory() && !cgroup.saw_out_of_memory_kill();
}

std::unique_ptr<Cgroup> Cgroups::make() {
  const std::string path = in_commands_cgroup(std::to_string(++made_));
  try {
    auto cgroup = std::make_unique<Cgroup>(loop_, path);
    write_setting(path + "/pids.max", std::to_string(tasks_per_command_max_));
    write_setting(path + "/memory.max", std::to_string(memory_bytes_per_command_max_));
    newest_path_ = path;
    newest_watch_.watch(path);
    return cgroup;
  } catch (const std::exception&) {
    rmdir(path.c_str());
    throw;
  }
}

}  // namespace airlock::guest
