#include "vmm-adapter/jail/late_binding.hpp"

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace airlock {
namespace {

struct DetachedMount {
  Descriptor mount;
  std::string target;
};

DetachedMount detach(const Path& folder, const jail::Bind& file) {
  const Path source = folder / file.path;
  Descriptor mount(open_tree(AT_FDCWD, source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  mount_attr restrictions{.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC |
                                      (file.writable ? 0U : MOUNT_ATTR_RDONLY),
                          .propagation = MS_PRIVATE};
  if (!mount ||
      mount_setattr(mount.get(), "", AT_EMPTY_PATH, &restrictions, sizeof restrictions) != 0) {
    throw_system_failure("bind " + source.string());
  }
  return {std::move(mount), '/' + file.path};
}

}  // namespace

void bind_into(const Process& vmm, const Path& folder, const std::vector<jail::Bind>& files) {
  std::vector<DetachedMount> mounts;
  mounts.reserve(files.size());
  for (const jail::Bind& file : files) mounts.push_back(detach(folder, file));
  vmm.run_inside(CLONE_NEWNS, "give a jail its files", [&] {
    return std::ranges::all_of(mounts, [](const DetachedMount& each) {
      // mknod refuses whatever is there already, so no link of the VMM's is followed.
      const char* target = each.target.c_str();
      return mknod(target, S_IFREG, 0) == 0 &&
             move_mount(each.mount.get(), "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) == 0;
    });
  });
}

void limit_file_size(const Process& vmm, unsigned user, std::uint64_t bytes_max) {
  // With the VMM's real ids, it needs no CAP_SYS_RESOURCE, which containers seldom have.
  // glibc's own setresuid() would change all of the server's threads.
  vmm.run_inside(CLONE_NEWUTS, "limit a VMM's files", [&] {
    rlimit limit{};
    if (syscall(SYS_setresgid, user, -1, -1) != 0 || syscall(SYS_setresuid, user, -1, -1) != 0 ||
        prlimit(vmm.pid(), RLIMIT_FSIZE, nullptr, &limit) != 0) {
      return false;
    }
    limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(bytes_max, limit.rlim_max);
    return prlimit(vmm.pid(), RLIMIT_FSIZE, &limit, nullptr) == 0;
  });
}

}  // namespace airlock
