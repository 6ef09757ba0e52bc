#include "guest/agent/spawn.hpp"

#include <linux/sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "guest/agent/refusal.hpp"

namespace airlock::guest {
namespace {

// The child shares errno with the running agent, so it must stay out of the C library.
// Returns the result, or the negated error number.
template <class First = long, class Second = long, class Third = long>
long bare_syscall(long number, First first = 0, Second second = 0, Third third = 0,
                  long fourth = 0) {
  asm volatile("mov %4, %%r10; syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(fourth)
               : "rcx", "r10", "r11", "memory");
  return number;
}

// glibc has no clone3, the only call that starts a process inside a cgroup. Moving it there
// afterwards would wait for an RCU grace period. `entry` runs on the new stack and never returns.
long clone_and_call(const clone_args& arguments, void (*entry)(Spawn*), Spawn* spawn) {
  long result = SYS_clone3;
  asm volatile(
      "syscall; test %%rax, %%rax; jnz 1f;"
      "mov %%rbx, %%rdi; call *%%rdx;"
      "1:"
      : "+a"(result)
      : "D"(&arguments), "S"(sizeof arguments), "d"(entry), "b"(spawn)
      : "rcx", "r11", "cc", "memory");
  return result;
}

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

}  // namespace

Spawn::Spawn(Invocation invocation, std::array<int, 3> standard_streams, const Descriptor& cgroup)
    : invocation_(std::move(invocation)),
      standard_streams_(standard_streams),
      arguments_(as_c_strings(invocation_.arguments)),
      environment_(as_c_strings(invocation_.environment)) {
  const clone_args arguments{.flags = CLONE_VM | CLONE_INTO_CGROUP,
                             .exit_signal = SIGCHLD,
                             .stack = reinterpret_cast<std::uintptr_t>(stack_.data()),
                             .stack_size = stack_.size(),
                             .cgroup = static_cast<std::uint64_t>(cgroup.number())};
  const long result = clone_and_call(arguments, run_child, this);
  if (result < 0) {
    throw std::system_error(static_cast<int>(-result), std::generic_category(),
                            "cannot make a process");
  }
  pid_ = static_cast<pid_t>(result);
}

void Spawn::run_child(Spawn* spawn) {
  const Account& account = spawn->invocation_.account;
  const auto prepare = [spawn](long result) { spawn->require(Step::prepare, result); };
  const std::uint64_t no_signals = 0;
  prepare(bare_syscall(SYS_setsid));
  for (int target = 0; target < 3; ++target) {
    prepare(bare_syscall(SYS_dup2, spawn->standard_streams_[target], target));
  }
  prepare(bare_syscall(SYS_setgroups, account.groups.size(), account.groups.data()));
  prepare(bare_syscall(SYS_setgid, account.group));
  prepare(bare_syscall(SYS_setuid, account.user));
  prepare(bare_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, 0L, sizeof no_signals));
  spawn->require(Step::enter_directory,
                 bare_syscall(SYS_chdir, spawn->invocation_.directory.c_str()));
  spawn->execute_program();
}

void Spawn::execute_program() {
  const bool searching = invocation_.program_paths.front() != invocation_.arguments.front();
  Step step = Step::find_program;
  long result = -ENOENT;
  for (const std::string& path : invocation_.program_paths) {
    // Far cheaper than a failed exec, and it tells a missing program from a missing interpreter.
    const long found = bare_syscall(SYS_access, path.c_str(), F_OK);
    if (found < 0) {
      if (!searching) result = found;
      continue;
    }
    step = Step::execute;
    result = bare_syscall(SYS_execve, path.c_str(), arguments_.data(), environment_.data());
    if (result != -EACCES) break;
  }
  give_up(step, result);
}

void Spawn::require(Step step, long result) {
  if (result < 0) give_up(step, result);
}

void Spawn::give_up(Step step, long result) {
  failed_step_ = step;
  error_ = static_cast<int>(-result);
  bare_syscall(SYS_exit, 127);
  __builtin_unreachable();
}

std::optional<protocol::Refusal> Spawn::failure() const {
  const int error = error_;
  if (error == 0) return std::nullopt;
  const std::string program = "the program " + in_quotes(invocation_.arguments.front());
  const std::string directory = "the working directory " + in_quotes(invocation_.directory);
  const std::string reason = std::strerror(error);
  const bool missing = error == ENOENT;
  std::string message;
  switch (failed_step_.load()) {
    case Step::prepare:
      return protocol::Refusal{code_for_errno(error), "cannot prepare the process: " + reason};
    case Step::enter_directory:
      message = directory + (missing ? " does not exist" : " cannot be entered: " + reason);
      break;
    case Step::find_program:
      message = program + (missing ? " was not found" : " cannot be reached: " + reason);
      break;
    case Step::execute:
      message = program + (missing ? " needs an interpreter that was not found"
                                   : " cannot be executed: " + reason);
      break;
  }
  return protocol::Refusal{code_for_path_errno(error), message};
}

}  // namespace airlock::guest
