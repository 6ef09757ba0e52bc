#include "vmm-adapter/vfork.hpp"

#include <linux/sched.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <vector>

// glibc's other name for clone(). TSan intercepts the usual one, and takes it for a fork.
extern "C" int glibc_clone(int (*function)(void*), void* stack, int flags, void* argument,
                           ...) asm("__clone");

namespace airlock {
namespace {

constexpr std::size_t child_stack_bytes = 64 * 1024;

int call_child(void* child) {
  (*static_cast<std::function<void()>*>(child))();
  return 127;
}

// glibc has no clone3(), and syscall() would return into a stack that is not the child's.
int call_on_clone3(clone_args& arguments, int (*function)(void*), void* argument) {
  long result = SYS_clone3;
  asm volatile(
      "syscall\n"
      "test %%rax, %%rax\n"
      "jnz 1f\n"
      "mov %[argument], %%rdi\n"
      "call *%[function]\n"
      "mov %%eax, %%edi\n"
      "mov %[exit], %%eax\n"
      "syscall\n"
      "1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), [function] "b"(function), [argument] "d"(argument),
        [exit] "i"(SYS_exit)
      : "rcx", "r11", "cc", "memory");
  if (result >= 0) return static_cast<int>(result);
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace

int vfork_with(int flags, int cgroup, int& pidfd, std::function<void()> child) {
  std::vector<char> stack(child_stack_bytes);
  flags |= CLONE_VM | CLONE_VFORK | CLONE_PIDFD;
  clone_args arguments{.flags = static_cast<unsigned>(flags) | CLONE_INTO_CGROUP,
                       .pidfd = reinterpret_cast<std::uintptr_t>(&pidfd),
                       .exit_signal = SIGCHLD,
                       .stack = reinterpret_cast<std::uintptr_t>(stack.data()),
                       .stack_size = stack.size(),
                       .cgroup = static_cast<unsigned>(cgroup)};

  // No handler of the server's may run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  // Containers' filters often refuse clone3, so it is used only where nothing else will do.
  const int pid = cgroup >= 0 ? call_on_clone3(arguments, call_child, &child)
                              : glibc_clone(call_child, stack.data() + stack.size(),
                                            flags | SIGCHLD, &child, &pidfd);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

}  // namespace airlock
