// Preloaded into a QEMU that runs a sandbox. QEMU believes that it shares its memory
// file, and so leaves the RAM out when it saves. In truth it gets a private mapping of `memory`,
// opened for reading, with the pages of `changes` laid over it.
#include "vmm-adapter/jail/private_memory.hpp"

#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace {

int memory_file = -1;

int open_plainly(const char* path, int flags, unsigned mode = 0) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int open_any(const char* path, int flags, unsigned mode) {
  if (std::strcmp(path, airlock::jail::private_memory_path) != 0) {
    return open_plainly(path, flags, mode);
  }
  return memory_file = open_plainly("memory", O_RDONLY | O_CLOEXEC);
}

bool is_memory(int file) { return file >= 0 && file == memory_file; }

bool read_runs(int changes, char* ram, size_t size) {
  airlock::jail::ChangedRun run{};
  for (;;) {
    const ssize_t count = read(changes, &run, sizeof run);
    if (count != sizeof run) return count == 0;
    if (run.offset > size || run.length > size - run.offset) return false;
    if (read(changes, ram + run.offset, run.length) != static_cast<ssize_t>(run.length)) {
      return false;
    }
  }
}

// Only a process itself can make a userfaultfd for its memory. With asynchronous write protection,
// a write unprotects the page by itself, so no thread has to handle faults.
void open_userfaultfd_as(int number) {
  constexpr __u64 asynchronous_write_protection = 1 << 15;  // From Linux 6.7 on.
  const int file = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  if (file < 0) return;
  uffdio_api request{.api = UFFD_API, .features = asynchronous_write_protection};
  if (ioctl(file, UFFDIO_API, &request) == 0) dup2(file, number);
  close(file);
}

bool apply_changes(char* ram, size_t size) {
  using airlock::jail::changes_descriptor;
  const bool whole = read_runs(changes_descriptor, ram, size);
  // The number stays taken, so that the server never finds another file of QEMU's there.
  dup2(memory_file, changes_descriptor);
  open_userfaultfd_as(changes_descriptor);
  errno = EIO;
  return whole;
}

}  // namespace

// The C library's two names for open(), with and without _FORTIFY_SOURCE.
extern "C" int open64(const char* path, int flags, unsigned mode) {
  return open_any(path, flags, mode);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" int __open64_2(const char* path, int flags) { return open_any(path, flags, 0); }

// NOLINTBEGIN(performance-no-int-to-ptr): that is how the system call answers.
extern "C" void* mmap64(void* address, size_t size, int protection, int flags, int file,
                        off_t offset) {
  const bool is_ram = is_memory(file) && (protection & PROT_WRITE) != 0;
  if (is_ram) flags = (flags & ~MAP_TYPE) | MAP_PRIVATE;
  long mapped = syscall(SYS_mmap, address, size, protection, flags, file, offset);
  if (is_ram && mapped != -1 && !apply_changes(reinterpret_cast<char*>(mapped), size)) mapped = -1;
  return reinterpret_cast<void*>(mapped);
}
// NOLINTEND(performance-no-int-to-ptr)

// For pages that the guest has freed, QEMU punches a hole in the file, and drops its own copies
// only if that succeeds.
extern "C" int fallocate64(int file, int mode, off_t offset, off_t length) {
  return is_memory(file) ? 0 : static_cast<int>(syscall(SYS_fallocate, file, mode, offset, length));
}
