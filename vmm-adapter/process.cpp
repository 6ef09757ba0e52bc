#include "vmm-adapter/process.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <boost/algorithm/string/split.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <csignal>
#include <sstream>

#include "vmm-adapter/vfork.hpp"

namespace airlock {
namespace {

constexpr int prompt_program_ms = 10000;

std::string host_boot_id() { return read_file("/proc/sys/kernel/random/boot_id").value_or("\n"); }

/// Field 22 of /proc/PID/stat. Field 2, the name, can hold anything, but ends at the last bracket.
std::string start_time_in(const std::string& stat) {
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string field;
  for (int number = 3; number <= 22; ++number) {
    if (!(fields >> field)) return {};
  }
  return field;
}

std::vector<char*> as_pointers(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return pointers;
}

struct ChildPlan {
  const ProcessSpec& spec;
  std::vector<char*> argv;
  std::vector<char*> environment;
  std::vector<int> descriptors;
  int record = -1;
  pid_t parent = getpid();
  std::string user_map = "0 " + std::to_string(geteuid()) + " 1";
  std::string group_map = "0 " + std::to_string(getegid()) + " 1";
  int error = 0;
};

bool write_to(const char* path, std::string_view text) {
  return write(open(path, O_WRONLY | O_CLOEXEC), text.data(), text.size()) >= 0;
}

// The child borrows the server's memory until it calls exec, so it makes system calls only.
bool prepare_child(ChildPlan& plan) {
  // Only root keeps its capabilities through exec.
  if ((plan.spec.namespaces & CLONE_NEWUSER) != 0 &&
      !(write_to("/proc/self/setgroups", "deny") && write_to("/proc/self/uid_map", plan.user_map) &&
        write_to("/proc/self/gid_map", plan.group_map))) {
    return false;
  }
  if (setsid() < 0 || chdir(plan.spec.folder.c_str()) != 0) return false;
  if (const int signal = plan.spec.signal_when_orphaned; signal != 0) {
    if (prctl(PR_SET_PDEATHSIG, signal) != 0) return false;
    // From a new pid namespace the parent cannot be seen.
    if ((plan.spec.namespaces & CLONE_NEWPID) == 0 && getppid() != plan.parent) return false;
  }
  if (plan.record >= 0) {
    std::array<char, 2048> stat{};
    const ssize_t size =
        read(open("/proc/self/stat", O_RDONLY | O_CLOEXEC), stat.data(), stat.size());
    if (size <= 0 || write(plan.record, stat.data(), size) != size) return false;
  }
  // Moved out of the way first, since one may already have the number that another needs.
  const int count = static_cast<int>(plan.descriptors.size());
  for (int& descriptor : plan.descriptors) descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, count);
  for (int number = 0; number < count; ++number) {
    if (dup2(plan.descriptors[number], number) < 0) return false;
  }
  closefrom(count);
  for (int number = 1; number < NSIG; ++number) std::ignore = std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  return sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

void run_child(ChildPlan& plan) {
  char** environment = plan.spec.environment ? plan.environment.data() : environ;
  if (prepare_child(plan)) execve(plan.spec.program.c_str(), plan.argv.data(), environment);
  plan.error = errno;
}

std::optional<int> reap(int handle, int flags) {
  siginfo_t info{};
  if (TEMP_FAILURE_RETRY(waitid(P_PIDFD, handle, &info, WEXITED | flags)) != 0 ||
      info.si_pid == 0) {
    return std::nullopt;
  }
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

}  // namespace

Process Process::start(const ProcessSpec& spec) {
  const File no_input("/dev/null", O_RDONLY);
  ChildPlan plan{.spec = spec, .descriptors = {no_input.descriptor()}};
  plan.descriptors.insert(plan.descriptors.end(), spec.descriptors.begin(), spec.descriptors.end());
  plan.argv = as_pointers(spec.argv);
  if (spec.environment) plan.environment = as_pointers(*spec.environment);
  std::optional<File> record;
  if (spec.record) {
    record.emplace(*spec.record, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    record->write_at(0, host_boot_id());
    plan.record = record->descriptor();
  }

  int handle = -1;
  const int pid = vfork_with(spec.namespaces, spec.cgroup, handle, [&] { run_child(plan); });
  const int error = pid < 0 ? errno : plan.error;

  Process process(pid, Descriptor(handle));
  if (error == 0) return process;
  if (pid > 0) reap(handle, 0);
  errno = error;
  throw_system_failure("start " + spec.program.string());
}

std::optional<Process> Process::find(const Path& record) {
  const std::string text = read_file(record).value_or("");
  const std::string boot = host_boot_id();
  const std::string start_time = start_time_in(text);
  if (!text.starts_with(boot) || start_time.empty()) return std::nullopt;

  const int pid = std::stoi(text.substr(boot.size()));
  Descriptor handle(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!handle) {
    // EINVAL and ENOENT mean that the pid now belongs to a thread.
    if (errno == ESRCH || errno == EINVAL || errno == ENOENT) return std::nullopt;
    throw_system_failure("look for process " + std::to_string(pid));
  }
  // Read after the descriptor was taken, so that both are of the same process.
  auto stat = attempt([&] { return read_file(Path("/proc") / std::to_string(pid) / "stat"); });
  if (stat.error() != nullptr && kill(pid, 0) != 0 && errno == ESRCH) return std::nullopt;
  if (start_time_in(stat.value().value_or("")) != start_time) return std::nullopt;
  return Process(pid, std::move(handle));
}

std::optional<std::string> Process::name_in(const Path& record) {
  const std::string text = read_file(record).value_or("");
  const std::string start_time = start_time_in(text);
  if (start_time.empty()) return std::nullopt;
  const std::size_t pid = text.find('\n') + 1;
  return text.substr(pid, text.find(' ', pid) - pid) + '-' + start_time;
}

// Uses a child process, since a thread may not enter a user namespace.
void Process::run_inside(int namespaces, const std::string& action,
                         const std::function<bool()>& work) const {
  int error = EINTR;
  int visitor = -1;
  const int pid = vfork_with(CLONE_FILES, -1, visitor, [&] {
    // The first setns() fails if the process has no user namespace of its own.
    const bool entered = setns(handle_.get(), namespaces | CLONE_NEWUSER) == 0 ||
                         setns(handle_.get(), namespaces) == 0;
    error = entered && work() ? 0 : errno;
  });
  if (pid < 0) throw_system_failure(action);
  reap(Descriptor(visitor).get(), 0);
  errno = error;
  if (error != 0) throw_system_failure(action);
}

std::optional<int> Process::wait_briefly() const {
  pollfd end{.fd = handle_.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&end, 1, prompt_program_ms)) <= 0) signal_group(SIGKILL);
  return reap(handle_.get(), 0);
}

bool Process::has_ended() const {
  pollfd end{.fd = handle_.get(), .events = POLLIN};
  return poll(&end, 1, 0) > 0;
}

void Process::signal(int number) const {
  syscall(SYS_pidfd_send_signal, handle_.get(), number, nullptr, 0);
}

void Process::signal_group(int number) const {
  // The group's id cannot be used again until its leader has been reaped.
  if (syscall(SYS_pidfd_send_signal, handle_.get(), 0, nullptr, 0) == 0) kill(-pid_, number);
}

Task<std::optional<int>> Process::ended() const {
  const Executor executor = co_await asio::this_coro::executor;
  Descriptor copy(fcntl(handle_.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw_system_failure("watch process " + std::to_string(pid_));
  asio::posix::stream_descriptor watch(executor, copy.release());
  // Asio can pass on a stale event of a descriptor that was just closed.
  while (!has_ended()) {
    co_await watch.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
  }
  co_return reap(watch.native_handle(), WNOHANG);
}

std::optional<Path> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  const std::string search = std::string(path != nullptr ? path : "/usr/bin") + ":/usr/sbin:/sbin";
  std::vector<std::string> folders;
  boost::algorithm::split(folders, search, [](char character) { return character == ':'; });
  for (const std::string& folder : folders) {
    const Path candidate = Path(folder) / name;
    if (!folder.empty() && access(candidate.c_str(), X_OK) == 0 && !is_directory(candidate)) {
      return absolute(candidate);
    }
  }
  return std::nullopt;
}

CapturedOutput::CapturedOutput() : file_(memfd_create("output", MFD_CLOEXEC)) {
  if (!file_) throw_system_failure("capture a program's output");
}

std::string CapturedOutput::text() const {
  return read_file("/proc/self/fd/" + std::to_string(get())).value();
}

std::string version_of(const Path& program, const char* flag) {
  const CapturedOutput output;
  const std::optional<int> status = Process::start({.program = program,
                                                    .argv = {program, flag},
                                                    .folder = "/",
                                                    .descriptors = {output.get(), output.get()}})
                                        .wait_briefly();
  const std::string text = output.text();
  if (status != 0) {
    throw Failure(Errc::failed_precondition,
                  program.string() + " does not work: " + text.substr(0, text.find('\n')));
  }
  const std::size_t start = std::min(text.find_first_of("0123456789"), text.size());
  return text.substr(start, text.find_first_of(" \n", start) - start);
}

}  // namespace airlock
