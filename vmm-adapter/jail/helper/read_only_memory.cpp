// Preloaded into a jailed QEMU. QEMU 7.2 opens its memory file for writing even to map it
// privately, and the jail refuses that, since other VMs map the same file.
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace {

int open_or_read(const char* path, int flags, unsigned mode) {
  if (std::strcmp(path, "memory") == 0) flags &= ~O_ACCMODE;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

}  // namespace

// The C library's two names for open(), with and without _FORTIFY_SOURCE.
extern "C" int open64(const char* path, int flags, unsigned mode) {
  return open_or_read(path, flags, mode);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" int __open64_2(const char* path, int flags) { return open_or_read(path, flags, 0); }
