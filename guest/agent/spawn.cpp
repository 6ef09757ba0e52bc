#include "guest/agent/spawn.hpp"

#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

std::vector<char*> as_c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

const char* code_for_path_errno(int error) {
  switch (error) {
    case ELOOP:
    case ENOENT:
    case ENOTDIR: return "not_found";
    case EACCES:
    case EISDIR:
    case ELIBBAD:
    case ENOEXEC:
    case EPERM:
    case ETXTBSY: return "forbidden";
    default: return code_for_errno(error);
  }
}

/// Returns an error as a negative number. The C library's wrappers would set the agent's errno.
template <class First = long, class Second = long, class Third = long>
long bare_syscall(long number, First first = 0, Second second = 0, Third third = 0,
                  long fourth = 0) {
  asm volatile("mov %[fourth], %%r10; syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), [fourth] "r"(fourth)
               : "rcx", "r10", "r11", "memory");
  return number;
}

/// The C library has no wrapper that lets clone3's child have a stack of its own.
long clone_to_run(const clone_args& arguments, void (*function)(Spawn*), Spawn* spawn) {
  long result = SYS_clone3;
  asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %[spawn], %%rdi; call *%[function]; ud2; 1:"
               : "+&a"(result)
               : "D"(&arguments),
                 "S"(sizeof arguments), [function] "d"(function), [spawn] "b"(spawn)
               : "rcx", "r11", "cc", "memory");
  return result;
}

}  // namespace

Spawn::Spawn(Invocation invocation, std::array<int, 3> standard_streams)
    : invocation_(std::move(invocation)),
      standard_streams_(standard_streams),
      arguments_(as_c_strings(invocation_.arguments)),
      environment_(as_c_strings(invocation_.environment)),
      searches_(invocation_.program_paths.front() != invocation_.arguments.front()) {}

pid_t Spawn::start(const Descriptor& cgroup) {
  // Only clone3 starts a process in a cgroup. Moving it later would wait for an RCU grace period.
  const clone_args arguments{.flags = CLONE_INTO_CGROUP | CLONE_VM,
                             .exit_signal = SIGCHLD,
                             .stack = reinterpret_cast<std::uint64_t>(stack_.data()),
                             .stack_size = stack_.size(),
                             .cgroup = static_cast<std::uint64_t>(cgroup.number())};
  const long pid = clone_to_run(arguments, run_child, this);
  if (pid < 0) errno = static_cast<int>(-pid);
  return static_cast<pid_t>(check(pid, "make a process"));
}

// The child shares memory with the running agent, so it may not allocate, throw or call libc.
void Spawn::run_child(Spawn* spawn) {
  if (spawn->take_settings()) spawn->execute_program();
  bare_syscall(SYS_exit_group, 127);
}

bool Spawn::succeeds(long result, const char* action) {
  action_ = action;
  error_ = result < 0 ? static_cast<int>(-result) : 0;
  return result >= 0;
}

bool Spawn::take_settings() {
  if (!succeeds(bare_syscall(SYS_setsid), "start a session")) return false;
  for (int target = 0; target < 3; ++target) {
    const long connected = bare_syscall(SYS_dup2, standard_streams_[target], target);
    if (!succeeds(connected, "connect a standard stream")) return false;
  }
  const long taken = bare_syscall(SYS_ioctl, STDIN_FILENO, TIOCSCTTY, 0);
  const Account& account = invocation_.account;
  const std::uint64_t no_signals = 0;
  const bool is_set_up =
      (taken == -ENOTTY || succeeds(taken, "take the terminal")) &&
      succeeds(bare_syscall(SYS_setgroups, account.groups.size(), account.groups.data()),
               "join the groups") &&
      succeeds(bare_syscall(SYS_setgid, account.group), "change the group") &&
      succeeds(bare_syscall(SYS_setuid, account.user), "change the user") &&
      succeeds(bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0L, sizeof no_signals),
               "unblock signals");
  if (!is_set_up) return false;
  step_ = Step::directory;
  return succeeds(bare_syscall(SYS_chdir, invocation_.directory.c_str()), "");
}

void Spawn::execute_program() {
  step_ = Step::search;
  long result = -ENOENT;
  for (const std::string& path : invocation_.program_paths) {
    // Far cheaper than a failed exec, and it tells a missing program from a missing interpreter.
    if (const long found = bare_syscall(SYS_access, path.c_str(), F_OK); found < 0) {
      // A search just skips a folder that it cannot use.
      if (!searches_) result = found;
      continue;
    }
    step_ = Step::execution;
    result = bare_syscall(SYS_execve, path.c_str(), arguments_.data(), environment_.data());
    if (result != -EACCES) break;
  }
  error_ = static_cast<int>(-result);
}

std::optional<protocol::Refusal> Spawn::failure() const {
  if (error_ == 0) return std::nullopt;
  const std::string cause = std::strerror(error_);
  if (step_ == Step::settings) {
    return protocol::Refusal{code_for_errno(error_),
                             std::string("cannot ") + action_ + ": " + cause};
  }
  const bool is_missing = error_ == ENOENT;
  std::string message;
  if (step_ == Step::directory) {
    message = "the working directory " + in_quotes(invocation_.directory) +
              (is_missing ? " does not exist" : " cannot be entered: " + cause);
  } else {
    const char* missing =
        step_ == Step::execution ? " needs an interpreter that is missing" : " was not found";
    message = "the program " + in_quotes(invocation_.arguments.front()) +
              (is_missing ? missing : " cannot be executed: " + cause);
  }
  return protocol::Refusal{code_for_path_errno(error_), std::move(message)};
}

}  // namespace airlock::guest
