#include "guest/agent/volume_mounts.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>
// After the C library's headers, whose types it would otherwise define again.
#include <linux/nfs_mount.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "guest/agent/refusal.hpp"
#include "guest/protocol/network.hpp"

namespace airlock::guest {
namespace {

constexpr std::string_view source_infix = ":/vol_";
constexpr int transfer_bytes = 1024 * 1024;
constexpr int attribute_seconds = 1;
constexpr int retransmission_deciseconds = 150;

// Options as text would make the kernel ask a mount daemon for the root's handle, and on a remount
// make it call the server.
nfs_mount_data binary_options(int port, std::uint32_t filesystem) {
  nfs_mount_data options{
      .version = NFS_MOUNT_VERSION,
      .flags = NFS_MOUNT_VER3 | NFS_MOUNT_TCP | NFS_MOUNT_NONLM | NFS_MOUNT_NOACL,
      .rsize = transfer_bytes,
      .wsize = transfer_bytes,
      .timeo = retransmission_deciseconds,
      .retrans = 2,
      .acregmin = attribute_seconds,
      .acregmax = attribute_seconds,
      .acdirmin = attribute_seconds,
      .acdirmax = attribute_seconds,
      .addr = {.sin_family = AF_INET,
               .sin_port = htons(port),
               .sin_addr = {inet_addr(protocol::gateway_address)}},
      .hostname = "volume",
      // As Linux's nfsd writes one: version 1, no authentication, a numbered filesystem, its root.
      .root = {.size = 8, .data = {1, 0, 1, 0}}};
  std::memcpy(&options.root.data[4], &filesystem, sizeof filesystem);
  return options;
}

unsigned long flags_of(const protocol::VolumeMount& volume) {
  return MS_NOSUID | MS_NODEV | MS_NOATIME | (volume.is_read_only ? MS_RDONLY : 0);
}

/// New folders above it get the owner of their parent. The mount point takes no user's files, which
/// would be missed if the volume is ever not there.
void make_mount_point(const std::filesystem::path& path) {
  std::filesystem::path made;
  struct stat status{};
  for (const std::filesystem::path& part : path) {
    const struct stat parent = status;
    made /= part;
    if (mkdir(made.c_str(), made == path ? 0555 : 0755) == 0 && made != path)
      check(chown(made.c_str(), parent.st_uid, parent.st_gid), "give away",
            in_quotes(made.native()));
    check(stat(made.c_str(), &status), "make", in_quotes(made.native()));
    if (!S_ISDIR(status.st_mode))
      throw Refused("invalid", in_quotes(made.native()) + " is not a folder");
  }
}

void mount_volume(const protocol::VolumeMount& volume) {
  make_mount_point(volume.path);
  const nfs_mount_data options =
      binary_options(volume.port, protocol::filesystem_id_of(volume.volume));
  const std::string source = volume.name + ":/" + volume.volume;
  check(mount(source.c_str(), volume.path.c_str(), "nfs", flags_of(volume), &options),
        "mount it on", in_quotes(volume.path));
  struct stat status{};
  check(stat(volume.path.c_str(), &status), "reach", in_quotes(volume.path));
  write_setting("/sys/class/bdi/0:" + std::to_string(minor(status.st_dev)) + "/read_ahead_kb",
                "4096");
}

/// With every bind mount that a process has made of one.
std::vector<protocol::VolumeMount> mounted_volumes() {
  std::vector<protocol::VolumeMount> volumes;
  if (!has_had_volumes()) return volumes;
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  if (!table) throw_errno("list", "the mounts");
  while (const mntent* entry = getmntent(table.get())) {
    const std::string source = entry->mnt_fsname;
    const std::size_t infix = source.find(source_infix);
    if (std::string_view(entry->mnt_type) != "nfs" || infix == std::string::npos) continue;
    volumes.push_back({source.substr(infix + 2), source.substr(0, infix), entry->mnt_dir,
                       hasmntopt(entry, MNTOPT_RO) != nullptr});
  }
  return volumes;
}

/// It writes out what is dirty, and drops the cached names.
void remount(const protocol::VolumeMount& volume) {
  const nfs_mount_data ignored = binary_options(protocol::nfs_port, 0);
  mount(nullptr, volume.path.c_str(), nullptr, MS_REMOUNT | flags_of(volume), &ignored);
}

std::string resolved(const std::string& path) {
  std::error_code error;
  const std::string result = std::filesystem::weakly_canonical(path, error);
  return error ? path : result;
}

/// Returns the volumes that stay. The first mount of each is the agent's, and later ones are binds.
std::set<std::string> detach_all_but(const std::vector<protocol::VolumeMount>& wanted) {
  std::map<std::string, bool> stays;
  for (const protocol::VolumeMount& old : mounted_volumes()) {
    const bool is_wanted = std::ranges::any_of(wanted, [&](const protocol::VolumeMount& volume) {
      return volume.volume == old.volume && volume.path == old.path;
    });
    if (!stays.emplace(old.volume, is_wanted).first->second) umount2(old.path.c_str(), MNT_DETACH);
  }
  std::set<std::string> kept;
  for (const auto& [volume, is_kept] : stays) {
    if (is_kept) kept.insert(volume);
  }
  return kept;
}

/// The host has checked the paths' text, but not where symbolic links lead.
void require_apart(const std::string& path, const std::vector<std::string>& taken) {
  for (const std::string& other : taken) {
    if (path == "/" || (path + '/').starts_with(other + '/') || other.starts_with(path + '/'))
      throw Refused("invalid", "its path leads to " + in_quotes(path) + ", which overlaps " +
                                   in_quotes(other));
  }
}

/// It asks no server. Zero if there is no such file.
dev_t device_of(const std::string& path) {
  struct statx status{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, 0, &status) < 0) return 0;
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

/// Copies of the descriptors by which processes can write to the volumes.
std::vector<Descriptor> files_open_in(const std::vector<protocol::VolumeMount>& volumes) {
  namespace fs = std::filesystem;
  std::set<dev_t> devices;
  for (const protocol::VolumeMount& volume : volumes) devices.insert(device_of(volume.path));
  std::vector<Descriptor> files;
  std::error_code ended;
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    const long pid = std::strtol(process.filename().c_str(), nullptr, 10);
    if (pid == 0 || pid == getpid()) continue;
    for (const fs::path& link : fs::directory_iterator(process / "fd", ended)) {
      // A link's own mode tells how the file is open.
      if ((fs::symlink_status(link, ended).permissions() & fs::perms::owner_write) ==
              fs::perms::none ||
          !devices.contains(device_of(link))) {
        continue;
      }
      const Descriptor owner(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
      files.emplace_back(syscall(SYS_pidfd_getfd, owner.number(), std::stoi(link.filename()), 0));
    }
  }
  return files;
}

}  // namespace

bool has_had_volumes() { return access("/sys/module/nfsv3", F_OK) == 0; }

std::string mount_volumes(std::vector<protocol::VolumeMount> wanted) {
  for (protocol::VolumeMount& volume : wanted) volume.path = resolved(volume.path);
  const std::set<std::string> kept = detach_all_but(wanted);
  std::string trouble;
  std::vector<std::string> taken{"/dev", "/proc", "/sys"};
  for (const protocol::VolumeMount& volume : wanted) {
    try {
      require_apart(volume.path, taken);
      // A file that is open for writing keeps a mount writable, and then the server refuses.
      kept.contains(volume.volume) ? remount(volume) : mount_volume(volume);
      taken.push_back(volume.path);
    } catch (const std::exception& error) {
      trouble = "the volume " + volume.name + " cannot be mounted: " + error.what();
    }
  }
  return trouble;
}

VolumeFlush::VolumeFlush() : volumes_(mounted_volumes()) {
  if (!volumes_.empty()) open_files_ = files_open_in(volumes_);
}

void VolumeFlush::run() const {
  for (const protocol::VolumeMount& volume : volumes_) remount(volume);
  // While a file is open for writing, the kernel takes every change to it for its own.
  for (const Descriptor& file : open_files_)
    posix_fadvise(file.number(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace airlock::guest
