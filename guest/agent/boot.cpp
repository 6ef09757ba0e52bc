#include "guest/agent/boot.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <set>

#include "guest/agent/devices.hpp"
#include "guest/agent/network.hpp"
#include "guest/protocol/image_settings.hpp"

namespace airlock::guest {
namespace {

constexpr unsigned long inert_mount = MS_NOSUID | MS_NODEV | MS_NOEXEC;

void ensure_folder(const std::string& path) {
  if (mkdir(path.c_str(), 0755) < 0 && errno != EEXIST) throw_errno("make", path);
}

void mount_at(const std::string& target, const std::string& source, const char* type,
              unsigned long flags, const char* options = nullptr) {
  ensure_folder(target);
  check(mount(source.c_str(), target.c_str(), type, flags, options), "mount",
        source + " on " + target);
}

// Without a console, PID 1 starts with no descriptors, and the link could become standard error.
void fill_standard_streams() {
  for (int stream = 0; stream < 3; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) check(open("/dev/null", O_RDWR), "open", "/dev/null");
  }
}

void load_modules() {
  const std::filesystem::directory_iterator listing("/modules");
  for (const auto& module : std::set<std::filesystem::path>(begin(listing), end(listing))) {
    check(syscall(SYS_finit_module, open_file(module, O_RDONLY).number(), "", 0), "load",
          module.native());
  }
  std::filesystem::remove_all("/modules");  // The initramfs stays in memory.
}

Descriptor mount_overlay(const Drives& drives) {
  std::string lower;
  for (const std::string& node : drives.layers) {
    const std::string folder = node.substr(node.rfind('/'));
    mount_at(folder, node, filesystem_of_layer(node), MS_RDONLY);
    lower.insert(0, lower.empty() ? folder : folder + ':');
  }
  // By default ext4 would go on reading and writing in the background of an idle guest.
  mount_at("/disk", drives.disk, "ext4", MS_NOATIME,
           "noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro");
  ensure_folder("/disk/upper");
  ensure_folder("/disk/work");
  const std::string options =
      "lowerdir=" + lower + ",upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on,xino=on";
  mount_at("/overlay", "overlay", "overlay", MS_NOATIME, options.c_str());
  return open_file("/disk", O_RDONLY | O_DIRECTORY);
}

// pivot_root does not work from an initramfs.
void switch_root() {
  mount_at("/overlay/dev", "/dev", nullptr, MS_MOVE);
  mount_at("/overlay/sys", "/sys", nullptr, MS_MOVE);
  check(chdir("/overlay"), "enter the overlay");
  check(mount(".", "/", nullptr, MS_MOVE, nullptr), "move the overlay to /");
  check(chroot("."), "change the root");
}

// NOLINTNEXTLINE(misc-no-recursion): a path's length bounds it.
void copy_tree(const std::filesystem::path& from, const std::filesystem::path& to) {
  namespace fs = std::filesystem;
  struct stat status{};
  check(lstat(from.c_str(), &status), "examine", from.native());
  if (S_ISLNK(status.st_mode)) {
    fs::copy_symlink(from, to);
  } else if (S_ISDIR(status.st_mode)) {
    fs::create_directory(to);
    for (const fs::path& inner : fs::directory_iterator(from)) {
      copy_tree(inner, to / inner.filename());
    }
  } else if (S_ISREG(status.st_mode)) {
    fs::copy_file(from, to);
  } else {
    check(mknod(to.c_str(), status.st_mode, status.st_rdev), "make", to.native());
  }
  check(lchown(to.c_str(), status.st_uid, status.st_gid), "give away", to.native());
  if (!S_ISLNK(status.st_mode)) fs::permissions(to, fs::perms(status.st_mode & ALLPERMS));
}

// Roughly, since each file takes whole pages.
std::uintmax_t memory_for(const std::filesystem::directory_entry& top) {
  namespace fs = std::filesystem;
  constexpr std::uintmax_t page_bytes = 4096;
  const auto of_one = [](const fs::directory_entry& entry) {
    return page_bytes + (is_regular_file(entry.symlink_status()) ? entry.file_size() : 0);
  };
  std::uintmax_t bytes = of_one(top);
  if (!is_directory(top.symlink_status())) return bytes;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(top)) {
    bytes += of_one(entry);
  }
  return bytes;
}

// What would crowd the memory stays on the disk, and is mounted.
void fill_run_from(const std::filesystem::path& of_image) {
  namespace fs = std::filesystem;
  std::uintmax_t room_bytes = 1024 * 1024;
  for (const fs::directory_entry& entry : fs::directory_iterator(of_image)) {
    const fs::path target = "/run" / entry.path().filename();
    const std::uintmax_t bytes = memory_for(entry);
    if (bytes <= room_bytes || entry.is_symlink()) {
      room_bytes -= std::min(bytes, room_bytes);
      copy_tree(entry, target);
      continue;
    }
    check(entry.is_directory() ? mkdir(target.c_str(), 0) : mknod(target.c_str(), S_IFREG, 0),
          "make", target.native());
    check(mount(entry.path().c_str(), target.c_str(), nullptr, MS_BIND, nullptr), "mount",
          target.native());
  }
}

// It starts with what the image has there, since sshd and databases expect their folders.
void mount_run() {
  ensure_folder("/run");
  const Descriptor of_image = open_file("/run", O_RDONLY | O_DIRECTORY);
  mount_at("/run", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=10%");
  try {
    fill_run_from("/proc/self/fd/" + std::to_string(of_image.number()));
  } catch (const std::system_error& error) {
    report(error.what());
  }
}

void mount_system_folders() {
  mount_at("/proc", "proc", "proc", inert_mount);
  mount_at("/sys/fs/cgroup", "cgroup2", "cgroup2", inert_mount);
  mount_at("/dev/pts", "devpts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  mount_at("/dev/shm", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777,size=50%");
  mount_at("/dev/mqueue", "mqueue", "mqueue", inert_mount);
  mount_run();
  std::filesystem::create_symlink("/proc/self/fd", "/dev/fd");
  std::filesystem::create_symlink("/proc/self/fd/0", "/dev/stdin");
  std::filesystem::create_symlink("/proc/self/fd/1", "/dev/stdout");
  std::filesystem::create_symlink("/proc/self/fd/2", "/dev/stderr");
  for (const char* shared : {"/tmp", "/run/lock"}) {
    ensure_folder(shared);
    // A needless chmod would copy the folder up, which fails on a full disk.
    if (std::filesystem::status(shared).permissions() != std::filesystem::perms{01777}) {
      check(chmod(shared, 01777), "set the mode of", shared);
    }
  }
}

// This and add_container_storage() may fail, on an odd root or a full disk, and the boot goes on.
void add_kernel_modules(const std::string& node) try {
  utsname kernel{};
  check(uname(&kernel), "name the kernel");
  const std::string folder = std::string("/lib/modules/") + kernel.release;
  std::filesystem::create_directories(folder);
  mount_at(folder, node, "erofs", MS_RDONLY);
  write_setting("/proc/sys/kernel/modprobe", folder + "/bin/modprobe");
  const std::filesystem::path shell = protocol::own_shell_path;
  ensure_folder(shell.parent_path());
  std::filesystem::create_symlink(folder + "/bin/busybox", shell);
} catch (const std::system_error& error) {
  report(error.what());
}

// The kernel loads a device's module when its node is first opened.
void add_devices_of_modules() {
  const auto add = [](const std::string& node, mode_t mode, unsigned major, unsigned minor) {
    if (mknod(node.c_str(), mode, makedev(major, minor)) < 0 && errno != EEXIST)
      throw_errno("make", node);
    check(chmod(node.c_str(), mode & ALLPERMS), "set the mode of", node);
  };
  ensure_folder("/dev/net");
  ensure_folder("/dev/mapper");
  add("/dev/fuse", S_IFCHR | 0666, 10, 229);
  add("/dev/net/tun", S_IFCHR | 0666, 10, 200);
  add("/dev/mapper/control", S_IFCHR | 0600, 10, 236);
  add("/dev/loop-control", S_IFCHR | 0660, 10, 237);
  for (unsigned number = 0; number < 8; ++number) {
    add("/dev/loop" + std::to_string(number), S_IFBLK | 0660, 7, number);
  }
}

// Binds container engines' storage to the ext4 disk, since an overlay cannot be an upper layer.
void add_container_storage(const Descriptor& disk) try {
  for (const char* engine : {"containerd", "containers", "docker"}) {
    const std::string source = "/proc/self/fd/" + std::to_string(disk.number()) + '/' + engine;
    const std::string target = std::string("/var/lib/") + engine;
    ensure_folder(source);
    std::filesystem::create_directories(target);
    mount_at(target, source, nullptr, MS_BIND);
  }
} catch (const std::system_error& error) {
  report(error.what());
}

// Raises the limits that commands inherit. The kernel's defaults shrink with memory, and are shared
// by all the commands of a user, so one could use up what the others need.
void raise_limits() {
  const rlimit files{.rlim_cur = 65536, .rlim_max = 524288};
  const rlimit unlimited{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  check(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  check(setrlimit(RLIMIT_NPROC, &unlimited), "raise the limit on processes");
  write_setting("/proc/sys/fs/file-max", "4194304");
  write_setting("/proc/sys/fs/inotify/max_user_watches", "1048576");
  write_setting("/proc/sys/fs/inotify/max_user_instances", "1024");
  write_setting("/proc/sys/vm/max_map_count", "1048576");
  // As in a Docker container, any user may ping, and listen on any port.
  write_setting("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
  write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

void quieten_kernel() {
  // The guest stands still while it writes to the serial console, and a storm of out-of-memory
  // kills would write a lot. A panic is still shown.
  write_setting("/proc/sys/kernel/printk", "3");
  write_setting("/proc/sys/vm/oom_dump_tasks", "0");
  write_setting("/proc/sys/vm/compaction_proactiveness", "0");
  // Otherwise the vCPUs keep up to an eighth of memory in lists that the balloon does not report.
  write_setting("/proc/sys/vm/percpu_pagelist_high_fraction", "256");
}

}  // namespace

Descriptor boot() {
  umask(022);
  mount_at("/dev", "devtmpfs", "devtmpfs", MS_NOSUID, "mode=755,size=1m");
  fill_standard_streams();
  mount_at("/sys", "sysfs", "sysfs", inert_mount);
  load_modules();
  const Drives drives = find_drives();
  Descriptor disk = mount_overlay(drives);
  switch_root();
  mount_system_folders();
  add_kernel_modules(drives.modules);
  add_devices_of_modules();
  add_container_storage(disk);
  set_up_network();
  raise_limits();
  quieten_kernel();
  return disk;
}

}  // namespace airlock::guest
