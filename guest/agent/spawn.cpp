#include "guest/agent/spawn.hpp"

#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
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

void enter_directory(const std::string& directory) {
  if (chdir(directory.c_str()) == 0) return;
  const int error = errno;
  const std::string problem = error == ENOENT
                                  ? " does not exist"
                                  : std::string(" cannot be entered: ") + std::strerror(error);
  throw Refused(code_for_path_errno(error),
                "the working directory " + in_quotes(directory) + problem);
}

[[noreturn]] void execute_program(Invocation& invocation) {
  const std::vector<char*> arguments = as_c_strings(invocation.arguments);
  const std::vector<char*> environment = as_c_strings(invocation.environment);
  const std::string& program = invocation.arguments.front();
  bool found = false;
  int error = ENOENT;
  for (const std::string& path : invocation.program_paths) {
    // Far cheaper than a failed exec, and it tells a missing program from a missing interpreter.
    if (access(path.c_str(), F_OK) < 0) {
      if (path == program) error = errno;  // A search just skips a folder that it cannot use.
      continue;
    }
    found = true;
    execve(path.c_str(), arguments.data(), environment.data());
    error = errno;
    if (error != EACCES) break;
  }
  std::string problem = std::string(" cannot be executed: ") + std::strerror(error);
  if (error == ENOENT) problem = found ? " needs an interpreter that is missing" : " was not found";
  throw Refused(code_for_path_errno(error), "the program " + in_quotes(program) + problem);
}

// Allocating is safe here, because the agent's other thread never holds the allocator's lock.
[[noreturn]] void run_child(Invocation& invocation, std::array<int, 3> standard_streams,
                            const Descriptor& outcome) noexcept {
  try {
    check(setsid(), "start a session");
    for (int target = 0; target < 3; ++target) {
      check(dup2(standard_streams[target], target), "connect a standard stream");
    }
    if (isatty(STDIN_FILENO) != 0) check(ioctl(STDIN_FILENO, TIOCSCTTY, 0), "take the terminal");
    become(invocation.account);
    sigset_t none;
    sigemptyset(&none);
    check(sigprocmask(SIG_SETMASK, &none, nullptr), "unblock signals");
    enter_directory(invocation.directory);
    execute_program(invocation);
  } catch (const std::exception& error) {
    const protocol::Refusal refusal = refusal_for(error);
    const std::string text = (refusal.code + ' ' + refusal.message).substr(0, PIPE_BUF);
    if (write(outcome.number(), text.data(), text.size()) < 0) report(text);
  }
  _exit(127);
}

}  // namespace

pid_t spawn(Invocation invocation, std::array<int, 3> standard_streams, const Descriptor& cgroup,
            const Descriptor& outcome) {
  // Only clone3 starts a process in a cgroup. Moving it later would wait for an RCU grace period.
  clone_args arguments{.flags = CLONE_INTO_CGROUP,
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<std::uint64_t>(cgroup.number())};
  const long pid = check(syscall(SYS_clone3, &arguments, sizeof arguments), "make a process");
  if (pid == 0) run_child(invocation, standard_streams, outcome);
  return static_cast<pid_t>(pid);
}

std::optional<protocol::Refusal> read_spawn_failure(const Descriptor& outcome) {
  std::array<char, PIPE_BUF> block;
  const ssize_t count = read(outcome.number(), block.data(), block.size());
  if (count <= 0) return std::nullopt;
  const std::string text(block.data(), count);
  const std::size_t space = text.find(' ');
  return protocol::Refusal{text.substr(0, space), text.substr(space + 1)};
}

}  // namespace airlock::guest
