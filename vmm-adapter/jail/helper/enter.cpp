// airlock-jail PLAN_DESCRIPTOR: starts in namespaces that the server has made, sets them up as the
// Plan says, drops its privileges, and execs the VMM. The descriptor just below the plan's is this
// program's own executable.
// airlock-jail reaper: see reaper.hpp.
#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "vmm-adapter/jail/helper/reaper.hpp"
#include "vmm-adapter/jail/helper/system.hpp"
#include "vmm-adapter/jail/helper/tap.hpp"
#include "vmm-adapter/jail/plan.hpp"

namespace airlock::embedded {
std::string_view private_memory();
}

namespace airlock::jail {
namespace {

using Path = std::filesystem::path;

void write_file(const Path& path, std::string_view bytes, int flags) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0555);
  check(file, "open " + path.string());
  check(write(file, bytes.data(), bytes.size()), "write " + path.string());
  close(file);
}

void bind_mount(const Path& source, const Path& target, unsigned long restrictions) {
  create_directories(is_directory(source) ? target : target.parent_path());
  if (!exists(target)) write_file(target, {}, O_CREAT);
  check(mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr),
        "bind " + source.string());
  // A user namespace may not lift a restriction that the mount has already.
  struct statvfs present{};
  check(statvfs(target.c_str(), &present), "examine " + source.string());
  restrictions |= present.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
  check(mount(nullptr, target.c_str(), nullptr, MS_REMOUNT | MS_BIND | restrictions, nullptr),
        "restrict " + source.string());
}

void add_device(const Path& device, const Path& target, unsigned user) {
  if (user == 0) return bind_mount(device, target, MS_NOSUID);
  struct stat status{};
  check(stat(device.c_str(), &status), "examine " + device.string());
  create_directories(target.parent_path());
  check(mknod(target.c_str(), S_IFCHR | 0600, status.st_rdev), "make " + device.string());
  check(chown(target.c_str(), user, user), "hand over " + device.string());
}

void mount_drafts(const Path& folder, unsigned user) {
  const std::string id = std::to_string(user);
  // With huge pages, each page that a sparse draft holds would take 2 MiB.
  const std::string options = "size=64m,huge=never,nr_inodes=16,mode=700,uid=" + id + ",gid=" + id;
  create_directory(folder);
  check(mount("drafts", folder.c_str(), "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, options.c_str()),
        "mount the folder for drafts");
}

void set_up_jail_root(const Plan& plan) {
  const Path root = plan.root;
  check(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  // The size leaves room for Firecracker's binary, which the jailer copies in.
  check(mount("jail", staging_folder, "tmpfs", MS_NOSUID, "mode=755,size=64m,nr_inodes=256"),
        "mount the jail's root");
  create_directories(root);
  for (const auto& [path, writable] : plan.binds) {
    bind_mount(path, root / Path(path).relative_path(),
               MS_NOSUID | MS_NODEV | (writable ? MS_NOEXEC : MS_RDONLY));
  }
  if (plan.has_drafts) mount_drafts(root / drafts_folder, plan.user);
  if (plan.runs_jailer) return;
  for (const Path device : plan.devices)
    add_device(device, root / device.relative_path(), plan.user);
  if (plan.has_private_memory) write_file(root / "preload.so", embedded::private_memory(), O_CREAT);

  check(chdir(root.c_str()), "enter the jail");
  check(syscall(SYS_pivot_root, ".", "."), "change the root");
  check(umount2(".", MNT_DETACH), "let go of the host's files");
  check(mount(nullptr, "/", nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID, nullptr),
        "make the root read-only");
}

void become_user(const Plan& plan) {
  // Without a root folder of its own, the VMM needs the groups of the host's device nodes.
  std::vector<gid_t> groups;
  for (const std::string& device : plan.devices) {
    struct stat status{};
    if (plan.root.empty() && stat(device.c_str(), &status) == 0 && status.st_gid != 0) {
      groups.push_back(status.st_gid);
    }
  }
  check(setgroups(groups.size(), groups.data()), "leave the server's groups");
  check(setresgid(plan.user, plan.user, plan.user), "change the group");
  check(setresuid(plan.user, plan.user, plan.user), "change the user");
  // Changing the user clears the parent-death signal, so it is set again.
  if (plan.dies_with_server) check(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the server");
}

void give_up_privileges(const Plan& plan) {
  if (plan.user != 0) {
    become_user(plan);
  } else if (!plan.root.empty()) {
    check(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED), "drop capabilities");
  }
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "refuse new privileges");
}

void limit(int resource, rlim_t most) {
  rlimit present{};
  check(getrlimit(resource, &present), "read a limit");
  present.rlim_cur = present.rlim_max = std::min(most, present.rlim_max);
  check(setrlimit(resource, &present), "set a limit");
}

std::string path_of_preloaded_library(const Plan& plan) {
  if (!plan.root.empty()) return "/preload.so";
  const int file = check(memfd_create("preload.so", 0), "unpack the preloaded library");
  const std::string_view library = embedded::private_memory();
  check(write(file, library.data(), library.size()), "unpack the preloaded library");
  return "/proc/self/fd/" + std::to_string(file);
}

void enter(Plan plan) {
  umask(022);
  for (const std::string& file : plan.cgroup_task_files) write_file(file, "0", 0);
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_FSIZE, plan.file_bytes_max);
  if (plan.makes_tap) make_tap(plan.user);
  if (!plan.root.empty()) set_up_jail_root(plan);
  if (!plan.runs_jailer) give_up_privileges(plan);
  if (plan.argv.empty()) return;

  std::vector<char*> argv(plan.argv.size() + 1);
  std::ranges::transform(plan.argv, argv.begin(), [](std::string& word) { return word.data(); });
  std::string preload = "LD_PRELOAD=";
  if (plan.has_private_memory) preload += path_of_preloaded_library(plan);
  const std::array<char*, 2> environment{plan.has_private_memory ? preload.data() : nullptr};
  check(execve(argv[0], argv.data(), environment.data()), "start " + plan.argv[0]);
}

}  // namespace
}  // namespace airlock::jail

int main(int /*argc*/, char** argv) try {
  if (argv[1] == airlock::jail::reaper_argument) {
    airlock::jail::reap_after_server(STDOUT_FILENO);
    return 0;
  }
  const int descriptor = std::stoi(argv[1]);
  // If the server dies before it has written all of the plan, this fails and nothing starts.
  const auto plan = nlohmann::json::parse(fdopen(descriptor, "r"));
  closefrom(descriptor - 1);
  airlock::jail::enter(plan);
  return 0;
} catch (const std::exception& error) {
  dprintf(STDERR_FILENO, "%s\n", error.what());
  return 1;
}
