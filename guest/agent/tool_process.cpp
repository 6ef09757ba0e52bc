#include "guest/agent/tool_process.hpp"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "guest/agent/refusal.hpp"
#include "guest/protocol/framing.hpp"
#include "guest/protocol/volumes.hpp"

namespace airlock::guest {
namespace {

using Json = nlohmann::json;

// The fixed numbers of the descriptors that a tool's process inherits.
enum ToolDescriptor { pipe_descriptor = 3, reports_descriptor, disk_descriptor };

constexpr std::size_t report_bytes_max = protocol::payload_bytes_max_to_host / 2;

Pipe open_socket_pair(int type) {
  std::array<int, 2> ends{};
  check(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()), "make a pair of sockets");
  Pipe pair{Descriptor(ends[0]), Descriptor(ends[1])};
  check(fcntl(ends[0], F_SETFL, O_NONBLOCK), "set up a socket");
  return pair;
}

struct FoundTool {
  ToolFunction function;
  bool on_behalf;
};

FoundTool find_tool(const std::string& name) {
  for (const auto list : {file_tools, image_tools, volume_tools, root_file_tools}) {
    const ToolTable table = list();
    if (table.contains(name)) return {table.at(name), list == root_file_tools};
  }
  throw Refused("unsupported", "this agent has no tool " + in_quotes(name));
}

void send_report(const Json& report) {
  const std::string text = report.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (text.size() > report_bytes_max) throw Refused("invalid", "the answer is too large");
  check(write(reports_descriptor, text.data(), text.size()), "report to the agent");
}

// Allocating is safe here, because the agent's other threads never hold the allocator's lock.
[[noreturn]] void run_tool(FoundTool found, const Json& request, const Account& account,
                           std::array<int, 3> descriptors) noexcept {
  for (int& number : descriptors) number = fcntl(number, F_DUPFD, disk_descriptor + 1);
  for (int place = 0; place < 3; ++place) dup2(descriptors[place], pipe_descriptor + place);
  const bool is_root = found.on_behalf || account.user == 0;
  closefrom(is_root ? disk_descriptor + 1 : disk_descriptor);
  try {
    try {
      if (request.value("in_volume", false)) {
        check(chroot(protocol::volume_folder), "enter the volume");
        check(chdir("/"), "enter the volume");
      }
      if (!found.on_behalf) become(account);
      const Tool tool{request,
                      account,
                      pipe_descriptor,
                      is_root ? disk_descriptor : -1,
                      [](const Json& notice) { send_report({{"notice", notice}}); },
                      found.on_behalf};
      send_report({{"ok", found.function(tool)}});
    } catch (const PartlyDone& error) {
      send_report({{"error", error.refusal}, {"partly_done", true}});
    } catch (const std::exception& error) {
      send_report({{"error", tool_refusal_for(error)}});
    }
  } catch (const std::exception& error) {
    report(error.what());
  }
  _exit(0);
}

}  // namespace

ToolProcess::ToolProcess(EventLoop& loop, Cgroups& cgroups, const Descriptor& disk,
                         const Json& request, Descriptor& socket)
    : cgroups_(cgroups) {
  const FoundTool found = find_tool(request.at("tool"));
  const std::string user = request.value("user", "");
  const Account account = find_account(user.empty() ? "root" : user);
  Pipe bytes = open_socket_pair(SOCK_STREAM);
  Pipe reports = open_socket_pair(SOCK_SEQPACKET);
  socket = std::move(bytes.reader);
  reports_ = std::move(reports.reader);
  watch_.emplace(loop, reports_, EPOLLIN, [this] { read_reports(); });

  cgroup_ = cgroups.take();
  int handle = -1;
  clone_args arguments{.flags = CLONE_INTO_CGROUP | CLONE_PIDFD,
                       .pidfd = reinterpret_cast<std::uint64_t>(&handle),
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<std::uint64_t>(cgroup_->folder().number())};
  const long pid = syscall(SYS_clone3, &arguments, sizeof arguments);
  if (pid == 0) {
    run_tool(found, request, account,
             {bytes.writer.number(), reports.writer.number(), disk.number()});
  }
  if (pid < 0) cgroups.retire(std::move(cgroup_));
  check(pid, "make a process");
  handle_ = Descriptor(handle);
}

void ToolProcess::end() {
  if (!cgroup_) return;
  for (const int signal : {SIGTERM, SIGCONT}) {
    syscall(SYS_pidfd_send_signal, handle_.number(), signal, nullptr, 0);
  }
  cgroups_.retire(std::move(cgroup_));
}

void detach_from_tool() {
  close(pipe_descriptor);
  close(reports_descriptor);
  if (getuid() == 0) close(disk_descriptor);
  setsid();
}

void ToolProcess::read_reports() {
  static std::array<char, report_bytes_max> block;
  const ssize_t count = read(reports_.number(), block.data(), block.size());
  if (count < 0 && errno == EAGAIN) return;
  Json report =
      Json::parse(block.data(), block.data() + std::max<ssize_t>(count, 0), nullptr, false);
  if (report.contains("notice")) {
    notice_ = std::move(report["notice"]);
  } else {
    const protocol::Refusal killed{"internal", "the guest killed the process that did the work"};
    may_have_changed_ = !report.contains("error") || report.contains("partly_done");
    result_ = report.is_object() ? std::move(report) : Json{{"error", killed}};
    watch_.reset();
  }
  on_report_();
}

}  // namespace airlock::guest
