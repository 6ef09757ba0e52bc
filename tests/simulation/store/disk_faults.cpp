#include "tests/simulation/store/disk_faults.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

namespace airlock::simulation {
namespace {

std::atomic<bool> is_armed = false;
std::atomic<bool> is_lasting = false;
std::atomic<long> calls_until_fault = 0;

template <class... Arguments>
long call_or_fail(long number, Arguments... arguments) {
  if (is_armed) {
    const long left = calls_until_fault--;
    if (left == 0 || (left < 0 && is_lasting)) {
      errno = ENOSPC;
      return -1;
    }
  }
  return syscall(number, arguments...);
}

}  // namespace

void arm_disk_fault(DiskFault fault, std::size_t calls) {
  is_lasting = fault == DiskFault::all_calls;
  calls_until_fault = static_cast<long>(calls);
  is_armed = true;
}

bool disarm_disk_fault() { return is_armed.exchange(false) && calls_until_fault < 0; }

}  // namespace airlock::simulation

using airlock::simulation::call_or_fail;

extern "C" ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  return call_or_fail(SYS_pwrite64, file, bytes, count, offset);
}

extern "C" int fallocate(int file, int mode, off_t offset, off_t length) {
  return static_cast<int>(call_or_fail(SYS_fallocate, file, mode, offset, length));
}

extern "C" int fsync(int file) { return static_cast<int>(call_or_fail(SYS_fsync, file)); }

extern "C" int link(const char* from, const char* to) noexcept {
  return static_cast<int>(call_or_fail(SYS_link, from, to));
}

extern "C" int rename(const char* from, const char* to) noexcept {
  return static_cast<int>(call_or_fail(SYS_rename, from, to));
}

extern "C" int unlinkat(int folder, const char* name, int flags) noexcept {
  return static_cast<int>(call_or_fail(SYS_unlinkat, folder, name, flags));
}

extern "C" int remove(const char* path) noexcept {
  if (unlinkat(AT_FDCWD, path, 0) == 0) return 0;
  return errno == EISDIR ? unlinkat(AT_FDCWD, path, AT_REMOVEDIR) : -1;
}
