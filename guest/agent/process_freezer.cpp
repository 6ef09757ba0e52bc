#include "guest/agent/process_freezer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <system_error>
#include <vector>

namespace airlock::guest {
namespace {

constexpr const char* root_cgroup = "/sys/fs/cgroup";
// The root cgroup has no freezer, so its processes wait here.
constexpr const char* strays_cgroup = "/sys/fs/cgroup/airlock-frozen";

std::vector<pid_t> processes_in(const std::string& cgroup) {
  std::istringstream list(read_file(cgroup + "/cgroup.procs"));
  std::vector<pid_t> pids;
  for (pid_t pid = 0; list >> pid;) pids.push_back(pid);
  return pids;
}

void move_process(pid_t pid, const std::string& cgroup) try {
  write_setting(cgroup + "/cgroup.procs", std::to_string(pid));
} catch (const std::system_error& error) {
  if (error.code() != std::errc::no_such_process) throw;
}

}  // namespace

bool ProcessFreezer::freeze() {
  bool had_stopped = !gather_strays();
  for (const auto& entry : std::filesystem::directory_iterator(root_cgroup)) {
    std::error_code gone;
    if (entry.is_directory(gone) && !freeze_cgroup(entry.path())) had_stopped = false;
  }
  return had_stopped;
}

bool ProcessFreezer::gather_strays() {
  bool found = false;
  bool has_agent = false;
  for (const pid_t pid : processes_in(root_cgroup)) {
    has_agent = has_agent || pid == getpid();
    // The kernel's threads and the agent have no session, and every command has one.
    if (getsid(pid) <= 0) continue;
    found = has_strays_ = true;
    mkdir(strays_cgroup, 0755);
    move_process(pid, strays_cgroup);
  }
  // systemd, and scripts that start Docker in a container, move all processes out of the root
  // cgroup.
  if (!has_agent) move_process(getpid(), root_cgroup);
  return found;
}

bool ProcessFreezer::freeze_cgroup(const std::string& path) try {
  const std::string events = read_file(path + "/cgroup.events");
  // Empty cgroups are skipped, so a clone of an idle guest has nothing to thaw.
  if (number_after("populated ", events) == 0) return true;
  if (number_after("frozen ", events) == 1) return true;
  Descriptor control = open_file(path + "/cgroup.freeze", O_RDWR);
  if (read_whole(control).starts_with('0')) {
    const Descriptor& kept = switches_[path] = std::move(control);
    check(pwrite(kept.number(), "1", 1, 0), "freeze", path);
  }
  return false;
} catch (const std::system_error& error) {
  const bool is_removed = error.code() == std::errc::no_such_file_or_directory ||
                          error.code() == std::errc::no_such_device;
  if (!is_removed) throw;
  return false;
}

void ProcessFreezer::thaw() {
  if (std::exchange(has_strays_, false)) {
    try {
      for (const pid_t pid : processes_in(strays_cgroup)) move_process(pid, root_cgroup);
    } catch (const std::system_error& error) {
      report(error.what());
    }
    rmdir(strays_cgroup);
  }
  // This fails only for a cgroup that has been removed.
  for (const auto& [path, control] : switches_) std::ignore = pwrite(control.number(), "0", 1, 0);
  switches_.clear();
}

}  // namespace airlock::guest
